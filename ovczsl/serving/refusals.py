"""The one shape of an HTTP error."""

from collections.abc import Mapping

from starlette.responses import Response

from ovczsl.errors import OvczslError
from ovczsl.serving.schemas import ErrorAnswer, ErrorDetail


class Refusal(OvczslError):
    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers

    def response(self) -> Response:
        # A message can quote a client's broken text.
        detail = ErrorDetail(code=self.code, message=str(self).encode(errors="backslashreplace").decode())
        return Response(ErrorAnswer(error=detail).model_dump_json(), self.status, self.headers, "application/json")
