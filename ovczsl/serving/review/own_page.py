"""Keeps the other sites that are open in a browser away from a server on the same machine."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ovczsl.serving.refusals import Refusal

# Any other name may be a stranger's, which was made to lead to this machine.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
# No other page may frame this one to steer its clicks, or show its pictures.
_HEADERS = {"X-Frame-Options": "DENY", "Cross-Origin-Resource-Policy": "same-origin"}


class OwnPageOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and not _is_own(Headers(scope=scope)):
            app = Refusal(403, "other_site", "Only this server's own page may use it. Open it at 127.0.0.1.").response()
        await app(scope, receive, send_with_headers)


def _is_own(headers: Headers) -> bool:
    """A browser names the origin of every POST."""
    host = headers.get("host", "")
    return _LOCAL_HOST.fullmatch(host) is not None and headers.get("origin") in (None, f"http://{host}")
