"""What every request passes first: the API key, a place in the queue, and the limits on its body."""

import asyncio
import base64
import hmac
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ovczsl.pages import PAGE_START
from ovczsl.serving.places import Places
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.settings import Settings

HEALTH_PATHS = ("/readyz", "/livez", "/healthz")
MAX_STORING = 4
_BODY_SECONDS = 120
_SET_SIZE = "ovczsl.set_size"
_KEY_PAGE = f"""{PAGE_START}
<meta name="color-scheme" content="light dark"><title>A key is needed</title></head>
<body style="font: 18px system-ui; max-width: 32em; margin: 3em auto; padding: 0 1em">
<h1>This page needs a key</h1>
<p>Ask whoever runs it for the key. Then <a href="">try again</a>,
and give the key as the password, with any user name.</p>
</body></html>"""


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        # Storing a vocabulary can take minutes, so it has places of its own.
        self._places = {"POST": Places(settings.max_queue), "PUT": Places(MAX_STORING)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            if scope["path"] not in HEALTH_PATHS:
                self._check_key(request)
            if request.method in self._places:
                await self._admit(request, send)
            else:
                await self._app(scope, replay(b"", receive), send)
        except Refusal as refusal:
            is_for_a_person = refusal.status == 401 and "text/html" in request.headers.get("accept", "")
            response = HTMLResponse(_KEY_PAGE, 401, refusal.headers) if is_for_a_person else refusal.response()
            await response(scope, receive, send)
        except ClientDisconnect:
            pass

    def _check_key(self, request: Request) -> None:
        key = self._settings.api_key
        if key is not None and not hmac.compare_digest(_offered_key(request), key.encode()):
            # The challenge makes a browser ask for a password, which opens the demo.
            message = "Send the API key as 'Authorization: Bearer KEY'. In a browser, give it as the password."
            raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": 'Basic realm="ovczsl"'})

    async def _admit(self, request: Request, send: Send) -> None:
        places = self._places[request.method]
        with places.take(request.scope["path"]) as place:

            async def send_and_note(message: Message) -> None:
                if message["type"] == "http.response.start":
                    place.was_answered = message["status"] < 400
                await send(message)

            scope = {**request.scope, _SET_SIZE: partial(places.set_size, place)}
            await self._app(scope, replay(await self._read_body(request), request.receive), send_and_note)

    async def _read_body(self, request: Request) -> bytes:
        """Bytes are counted as they come, because a chunked body declares no length."""
        limit = self._settings.max_body_bytes
        too_large = Refusal(
            413, "too_large", f"The body is past the limit of {self._settings.max_body_mb:g} MB. Send less."
        )
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
        except TimeoutError:
            message = f"The body did not arrive within {_BODY_SECONDS} seconds. Send it again."
            raise Refusal(408, "too_slow", message, {"Connection": "close"}) from None
        return bytes(body)


def declare_size(request: Request, size: int) -> None:
    """Tell the queue how much work an admitted request is. It may refuse a batch. Call it on the event loop."""
    request.scope[_SET_SIZE](size)


def replay(body: bytes, receive: Receive) -> Receive:
    """Gives `body` in place of the request's own, and then waits for the client to leave."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        if unread:
            return unread.pop()
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                return message

    return receive_again


def _offered_key(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if "x-api-key" in request.headers or scheme.lower() == "bearer":
        return request.headers.get("x-api-key", value).strip().encode()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
