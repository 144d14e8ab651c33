"""The one shape of an HTTP error."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import Response

from ovczsl.errors import ImageError, OvczslError, QuestionError, VocabularyError, message_of
from ovczsl.serving.schemas import ErrorAnswer, ErrorDetail

# OpenAI's names, which its client gives as `error.type`.
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error", 503: "server_error"}


class Refusal(OvczslError):
    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers

    def answer(self) -> ErrorAnswer:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return ErrorAnswer(error=ErrorDetail(code=self.code, message=message_of(self), type=kind))

    def response(self) -> Response:
        return Response(self.answer().model_dump_json(), self.status, self.headers, "application/json")


CALLERS_ERRORS = (Refusal, ImageError, VocabularyError, QuestionError, HTTPException)


def refusal_of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case ImageError():
            return Refusal(422, "bad_image", str(error))
        case VocabularyError():
            return Refusal(422, "bad_vocabulary", str(error))
        case QuestionError():
            return Refusal(400, "bad_request", str(error))
        case HTTPException():
            return Refusal(error.status_code, "bad_request", error.detail, error.headers)
    # The server logs the cause, which may name its own files.
    return Refusal(500, "internal_error", "The server failed. Its log has the cause.")
