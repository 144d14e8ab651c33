"""The bodies of requests and answers, as the OpenAPI spec shows them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from ovczsl.inference.engine import MAX_TOP_K
from ovczsl.inference.results import Prediction, WordScore
from ovczsl.inference.vocabulary import MAX_LISTED_PAIRS, MAX_WORD_LENGTH, MAX_WORDS

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

# `Vocabulary` checks the items, and words its refusals better than a schema error does.
_WORD = {"type": "string", "minLength": 1, "maxLength": MAX_WORD_LENGTH}
_PAIR = {
    "anyOf": [
        {"type": "array", "items": _WORD, "minItems": 2, "maxItems": 2},
        {"type": "object", "properties": {"attribute": _WORD, "object": _WORD}, "required": ["attribute", "object"]},
    ]
}
_Words = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _WORD, "minItems": 1, "maxItems": MAX_WORDS})]
_Pairs = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _PAIR, "maxItems": MAX_LISTED_PAIRS})]
_TopK = Annotated[int, Field(ge=1, le=MAX_TOP_K)]
_Name = Annotated[str, Field(pattern=NAME_PATTERN, description="A stored vocabulary, in place of words.")]


class Words(BaseModel):
    """Every combination of `attributes` and `objects`, or just the `pairs`; less those in `exclude`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    attributes: _Words | None = None
    objects: _Words | None = None
    pairs: _Pairs | None = None
    exclude: _Pairs | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name in Words.model_fields if (value := getattr(self, name)) is not None}


class Question(Words):
    """With neither words nor a stored vocabulary, the model's own words are used."""

    image: str = Field(description="The image file, in base64.", json_schema_extra={"contentEncoding": "base64"})
    vocabulary: _Name | None = None
    top_k: _TopK = 5


class FormQuestion(BaseModel):
    """Repeat `attributes` and `objects`, one word to a field."""

    model_config = ConfigDict(extra="forbid")

    image: Annotated[bytes, WithJsonSchema({"type": "string", "format": "binary"})]
    attributes: _Words | None = None
    objects: _Words | None = None
    vocabulary: _Name | None = None
    top_k: _TopK = 5


class Answer(BaseModel):
    predictions: list[Prediction]
    attributes: list[WordScore]
    objects: list[WordScore]
    match: float


class VocabularySummary(BaseModel):
    name: str
    pair_count: int


class StoredVocabulary(VocabularySummary, Words):
    pass


class VocabularyNames(BaseModel):
    vocabularies: list[str]


class ModelFacts(BaseModel):
    name: str
    method: str
    device: str
    precision: str
    encoding: str
    limits: dict[str, int | float]


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorAnswer(BaseModel):
    error: ErrorDetail
