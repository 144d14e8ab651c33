"""The BentoML service. `ovczsl serve` and a built Bento both run it."""

from typing import Any

import bentoml

from ovczsl.serving import schemas
from ovczsl.serving.answerer import Answerer
from ovczsl.serving.calls import arguments_of, call
from ovczsl.serving.gate import Gate
from ovczsl.serving.paths import DEMO_PATH, KnownRoutesOnly, LabelByRoute
from ovczsl.serving.routes import build_api
from ovczsl.serving.settings import Settings

_settings = Settings.from_environment()
_api = build_api(_settings, lambda: bentoml.get_current_service().answerer)
if _settings.demo:
    from ovczsl.serving.demo import mount_demo

    mount_demo(_api, DEMO_PATH, _settings, lambda: bentoml.get_current_service().answerer.served)


class _Service(bentoml.Service[Any]):  # type: ignore[misc]
    def to_asgi(self, is_main: bool = True) -> Any:
        app: Any = super().to_asgi(is_main)
        # BentoML's timeout cannot be switched off. It would cut off the storing of a large vocabulary, and a long one
        # keeps each finished request in memory until it ends. The gate bounds the waiting instead.
        app.user_middleware = [layer for layer in app.user_middleware if layer.cls.__name__ != "TimeoutMiddleware"]
        return LabelByRoute(app)


@bentoml.service(
    name="ovczsl",
    service_class=_Service,
    threads=_settings.max_queue,
    logging={"access": {"enabled": False}},
)
@bentoml.asgi_app(_api, path="/")
class Ovczsl:
    """Names what a photo shows as attribute-object pairs, from any words you give."""

    def __init__(self) -> None:
        self.answerer = Answerer(_settings)

    @bentoml.api(input_spec=arguments_of(schemas.Question))  # type: ignore[untyped-decorator]
    def predict(self, image: bytes | None = None, **fields: Any) -> Any:
        """Rank attribute-object pairs for an image file's bytes. The fields and the answer are those of /v1/predict."""
        return call(self.answerer.predict, schemas.Question, {"image": image, **fields})

    @bentoml.api(input_spec=arguments_of(schemas.SceneQuestion))  # type: ignore[untyped-decorator]
    def describe(self, image: bytes | None = None, **fields: Any) -> Any:
        """Find the things in an image file's bytes. The fields and the answer are those of /v1/describe."""
        return call(self.answerer.describe, schemas.SceneQuestion, {"image": image, **fields})

    @bentoml.api(input_spec=arguments_of(schemas.SearchQuestion))  # type: ignore[untyped-decorator]
    def search(self, text: str | None = None, **fields: Any) -> Any:
        """The best photos of the collection. The fields and the answer are those of /v1/search; `like` takes bytes."""
        return call(self.answerer.search, schemas.SearchQuestion, {"text": text, **fields})

    def __is_ready__(self) -> bool:
        return self.answerer.served.is_ready()

    @bentoml.on_shutdown  # type: ignore[untyped-decorator]
    def stop(self) -> None:
        self.answerer.model.text.stop()


_service: Any = Ovczsl
_service.add_asgi_middleware(Gate, settings=_settings)
_service.add_asgi_middleware(KnownRoutesOnly, demo=_settings.demo)
make_app = _service.to_asgi
