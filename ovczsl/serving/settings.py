"""The server's settings. They travel in the environment, because each worker imports the service anew."""

import os
from pathlib import Path
from typing import Any, Self

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import OvczslError
from ovczsl.model.options import LoadOptions

_PREFIX = "OVCZSL_"


class Settings(BaseSettings):
    """Each field is also the flag of that name, and the variable OVCZSL_<NAME>."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = DEFAULT_MODEL
    device: str = "auto"
    precision: str = "auto"
    encoding: str = "auto"
    detector: str | None = None
    store: Path = Field(default_factory=lambda: platformdirs.user_data_path("ovczsl") / "vocabularies")
    collection: Path | None = None
    api_key: str | None = Field(None, pattern=r"^[!-~]+$", repr=False)
    demo: bool = False
    max_megapixels: PositiveFloat = 64
    max_body_mb: PositiveFloat = 64
    max_new_words: int = Field(500, ge=0)
    max_queue: PositiveInt = 32

    @classmethod
    def from_environment(cls, **flags: Any) -> Self:
        """A flag that is not None wins over its variable."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            problem = "Give at least one character, all ASCII, without spaces" if name == "api_key" else first["msg"]
            raise OvczslError(f"--{name.replace('_', '-')} or {_variable(name)} is not valid. {problem}.") from None

    def to_environment(self) -> None:
        os.environ.update({_variable(name): str(value) for name, value in self if value is not None})

    @property
    def load_options(self) -> LoadOptions:
        return LoadOptions(self.device, self.precision, self.encoding, self.detector)

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)


def _variable(name: str) -> str:
    return f"{_PREFIX}{name.upper()}"
