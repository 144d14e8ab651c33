"""The BentoML service. `ovczsl serve` and a built Bento both run it."""

from typing import Any

import bentoml

from ovczsl.serving.gate import Gate
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.paths import DEMO_PATH, KnownRoutesOnly, LabelByRoute
from ovczsl.serving.predictor import Predictor
from ovczsl.serving.routes import build_api
from ovczsl.serving.settings import Settings


def _running() -> Any:
    return bentoml.get_current_service()


_settings = Settings.from_environment()
_api = build_api(_settings, lambda: _running().predictor, lambda: _running().store)
if _settings.demo:
    from ovczsl.serving.demo import mount_demo

    mount_demo(_api, DEMO_PATH, _settings, lambda: _running().predictor)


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
    logging={"access": {"enabled": False}},
)
@bentoml.asgi_app(_api, path="/")
class Ovczsl:
    """Names what a photo shows as attribute-object pairs, from any words you give."""

    def __init__(self) -> None:
        self.store = VocabularyStore(_settings.store)
        self.predictor = Predictor(_settings)

    def __is_ready__(self) -> bool:
        return self.predictor.answers()

    @bentoml.on_shutdown  # type: ignore[untyped-decorator]
    def stop(self) -> None:
        self.predictor.model.text.stop()


_service: Any = Ovczsl
_service.add_asgi_middleware(Gate, settings=_settings)
_service.add_asgi_middleware(KnownRoutesOnly, demo=_settings.demo)


make_app = _service.to_asgi
