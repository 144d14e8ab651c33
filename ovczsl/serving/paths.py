"""The service's routes, for two things that BentoML would otherwise do its own way."""

from starlette.types import ASGIApp, Receive, Scope, Send

from ovczsl.serving.gate import HEALTH_PATHS
from ovczsl.serving.refusals import Refusal

DEMO_PATH = "/demo"
_VOCABULARY_ROUTE = "/v1/vocabularies/{name}"
_MODEL_ROUTE = "/v1/models/{name}"
_METHODS = {
    **dict.fromkeys(["/", "/docs.json", "/schema.json", "/v1/model", "/v1/vocabularies"], ("GET",)),
    **dict.fromkeys(["/v1/models", _MODEL_ROUTE], ("GET",)),
    **dict.fromkeys(["/metrics", *HEALTH_PATHS], ("GET", "HEAD")),
    **dict.fromkeys(["/v1/predict", "/v1/describe", "/v1/predict/batch", "/v1/embeddings", "/v1/search"], ("POST",)),
    **dict.fromkeys(["/predict", "/describe", "/search"], ("POST",)),
    _VOCABULARY_ROUTE: ("GET", "PUT", "DELETE"),
}
_REAL_PATH = "ovczsl.path"


def route_of(path: str) -> str:
    for route in (_VOCABULARY_ROUTE, _MODEL_ROUTE):
        if path.startswith(route.removesuffix("{name}")):
            return route
    if f"{path}/".startswith(f"{DEMO_PATH}/"):
        return DEMO_PATH
    return path if path in _METHODS else "/unknown"


class LabelByRoute:
    """Goes around the service. BentoML keeps metrics per path, so each made-up path would cost memory."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {**scope, "path": route_of(scope["path"]), _REAL_PATH: scope["path"]}
        await self._app(scope, receive, send)


class KnownRoutesOnly:
    """Goes inside the gate. It puts the real path back, and refuses other routes in our own error shape."""

    def __init__(self, app: ASGIApp, demo: bool) -> None:
        self._app = app
        self._demo = demo

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {**scope, "path": scope.get(_REAL_PATH, scope["path"])}
            route = route_of(scope["path"])
            methods = ("GET", "HEAD", "POST") if self._demo and route == DEMO_PATH else _METHODS.get(route)
            if methods is None or not scope["path"].isprintable():
                raise Refusal(404, "not_found", "There is no such route. See /docs.json.")
            if scope["method"] not in methods:
                allowed = ", ".join(methods)
                raise Refusal(405, "wrong_method", f"This route takes {allowed}.", {"Allow": allowed})
        await self._app(scope, receive, send)
