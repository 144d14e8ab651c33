"""The model folder and its manifest. `exports/README.md` defines the format."""

import hashlib
import json
import math
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ovczsl.errors import ModelError
from ovczsl.files import sha256_of, write_atomically

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
TOKENIZER_NAME = "tokenizer.json"
TOKEN_TABLE_NAME = "tokens.npy"
PRIORS_NAME = "priors.npy"
REFERENCE_PRECISION = "fp32"


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Preprocessing(_Section):
    """How a picture becomes `size` x `size` pixels. The graphs normalise the colours themselves."""

    size: int = Field(gt=0)
    short_side: int | None = None
    resample: int = Field(ge=0, le=5)


class TextWindow(_Section):
    length: int = Field(gt=0)
    pad_id: int
    unknown_id: int | None
    pool: Literal["window_end", "text_end", "mean"]


class Prompts(_Section):
    """`carriers` maps each stand-in object to examples of the objects that it stands for."""

    phrase: str
    object: str
    carriers: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = {}

    @model_validator(mode="after")
    def _have_their_blanks(self) -> Self:
        for wording, blanks in [(self.phrase, {"attribute", "object"}), (self.object, {"object"})]:
            if {blank for _, blank, _, _ in Formatter().parse(wording) if blank is not None} != blanks:
                raise ValueError(f"the wording {wording!r} must have the blanks {sorted(blanks)}")
        return self


class Calibration(_Section):
    logit_scale: float
    match_bias: float
    # Without it, `match` reads the best pair's cosine at `logit_scale`.
    match_scale: float | None = None
    seen_bias: float = 0.0

    def match(self, fit: float) -> float:
        logit = (self.logit_scale if self.match_scale is None else self.match_scale) * fit + self.match_bias
        return (1 + math.tanh(logit / 2)) / 2  # The logistic function, in a form that cannot overflow.


class PairNetwork(_Section):
    """A graph that makes pair vectors from text vectors, in place of composing them."""

    graph: str
    reads: Literal["words", "phrases"]


class CrossGraph(_Section):
    """A graph that scores image vectors against pair vectors, in place of their dot product."""

    graph: str
    has_attention: bool


class Variant(_Section):
    """The graphs of one precision, by file name."""

    image: str
    text: str


class StoredFile(_Section):
    size: int
    sha256: str


class Manifest(_Section):
    format_version: int = FORMAT_VERSION
    method: str
    scoring: Literal["dot_product", "cross"] = "dot_product"
    preprocessing: Preprocessing
    text_window: TextWindow
    prompts: Prompts
    calibration: Calibration
    pair_network: PairNetwork | None = None
    cross_scorer: CrossGraph | None = None
    image_head: str | None = None
    seen_pairs: tuple[tuple[str, str], ...] = ()
    variants: dict[str, Variant]
    provenance: dict[str, str]
    files: dict[str, StoredFile]

    @model_validator(mode="after")
    def _lists_its_own_files(self) -> Self:
        if REFERENCE_PRECISION not in self.variants:
            raise ValueError(f"the {REFERENCE_PRECISION} variant is missing")
        graphs = {name for variant in self.variants.values() for name in (variant.image, variant.text)}
        if (self.scoring == "cross") != bool(self.cross_scorer and self.pair_network):
            raise ValueError("cross scoring goes with a cross scorer and a pair network")
        if self.cross_scorer:
            graphs.add(self.cross_scorer.graph)
        if self.image_head:
            graphs.add(self.image_head)
        if self.pair_network:
            graphs.add(self.pair_network.graph)
        elif not self.prompts.carriers:
            raise ValueError("there are neither carriers nor a pair network")
        if unlisted := (graphs | {TOKENIZER_NAME, TOKEN_TABLE_NAME}) - self.files.keys():
            raise ValueError(f"{min(unlisted)} is not listed under files")
        if outside := [name for name in self.files if Path(name).name != name]:
            raise ValueError(f"{outside[0]} is not a file of the folder itself")
        return self


def weights_name(graph_name: str) -> str:
    return f"{graph_name}.data"


def write_manifest(destination: Path, copied: dict[str, StoredFile] | None = None, **fields: Any) -> None:
    """Written last: it lists every file of the folder, and makes it a model folder.

    Files `copied` from another folder keep their entries, so that damage to the original still shows.
    """
    paths = [path for path in sorted(destination.iterdir()) if path.is_file() and not path.name.startswith(".")]
    files = dict(copied or {})
    files |= {p.name: StoredFile(size=p.stat().st_size, sha256=sha256_of(p)) for p in paths if p.name not in files}
    write_atomically(destination / MANIFEST_NAME, Manifest(**fields, files=files).model_dump_json(indent=2) + "\n")


class ModelFolder:
    """An opened folder. Sizes are checked at once, and each file's hash when the file is first needed."""

    def __init__(self, path: Path, repair: str = "Copy the folder again, or export it anew.") -> None:
        self.path = path.absolute()
        self._repair = repair
        self.manifest = self._read_manifest()
        for name, stored in self.manifest.files.items():
            if not (self.path / name).is_file() or (self.path / name).stat().st_size != stored.size:
                raise self._damaged(name, "is missing or has the wrong size")

    def verified(self, name: str) -> Path:
        """The path of a file, once it and any weights stored beside it match the manifest."""
        for part in self._parts(name):
            try:
                intact = sha256_of(self.path / part) == self.manifest.files[part].sha256
            except OSError as error:
                raise self._damaged(part, f"cannot be read ({error.strerror})") from error
            if not intact:
                raise self._damaged(part, "is damaged")
        return self.path / name

    def fingerprint(self, names: list[str], *settings: object) -> str:
        """A cache key that changes with the contents of these files or with any of the settings."""
        hashes = [self.manifest.files[part].sha256 for name in names for part in self._parts(name)]
        return hashlib.sha256(repr((hashes, settings)).encode()).hexdigest()[:32]

    def _parts(self, name: str) -> list[str]:
        return [part for part in (name, weights_name(name)) if part in self.manifest.files]

    def _read_manifest(self) -> Manifest:
        try:
            fields = json.loads((self.path / MANIFEST_NAME).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{self.path} has format version {fields['format_version']}, and this ovczsl reads up to "
                    f"version {FORMAT_VERSION}. Upgrade ovczsl."
                )
            return Manifest.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self._damaged(MANIFEST_NAME, f"is not valid ({place} {first['msg']})") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged(MANIFEST_NAME, "is missing or damaged") from error

    def _damaged(self, name: str, problem: str) -> ModelError:
        return ModelError(f"{self.path / name} {problem}. {self._repair}")
