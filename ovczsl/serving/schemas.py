"""The bodies of requests and answers, as the OpenAPI spec shows them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, field_validator

from ovczsl.defaults import DEFAULT_HITS, DEFAULT_MIN_SCORE
from ovczsl.inputs.questions import MAX_GIVEN
from ovczsl.inputs.vocabulary.numbering import MAX_LISTED_PAIRS
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, MAX_WORDS
from ovczsl.model.results import Prediction
from ovczsl.scoring.ranking import MAX_TOP_K, WordScore

MAX_BATCH_PHOTOS, MAX_BATCH_TEXTS = 64, 500
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

# `Vocabulary` checks the items, and words its refusals better than a schema error does.
_WORD = {"type": "string", "minLength": 1, "maxLength": MAX_WORD_LENGTH}
_PAIR = {
    "anyOf": [
        {"type": "array", "items": _WORD, "minItems": 2, "maxItems": 2},
        {"type": "object", "properties": {"attribute": _WORD, "object": _WORD}, "required": ["attribute", "object"]},
    ]
}
_WORD_LIST = {"type": "array", "items": _WORD, "minItems": 1, "maxItems": MAX_WORDS}
_LISTS_BY_NAME = {"type": "object", "additionalProperties": _WORD_LIST}
_Words = Annotated[list[Any], WithJsonSchema(_WORD_LIST)]
_WordsOrGroups = Annotated[list[Any] | dict[str, Any], WithJsonSchema({"anyOf": [_WORD_LIST, _LISTS_BY_NAME]})]
_ListsByName = Annotated[dict[str, Any], WithJsonSchema(_LISTS_BY_NAME)]
_Known = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _WORD, "maxItems": MAX_GIVEN})]
_BOX = {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 1}, "minItems": 4, "maxItems": 4}
_Boxes = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _BOX, "maxItems": MAX_GIVEN})]
_Share = Annotated[float, Field(ge=0, le=1)]
_PAIR_LIST = {"type": "array", "items": _PAIR, "maxItems": MAX_LISTED_PAIRS}
_Pairs = Annotated[list[Any], WithJsonSchema(_PAIR_LIST | {"minItems": 1})]
_Excluded = Annotated[list[Any], WithJsonSchema(_PAIR_LIST)]
_TopK = Annotated[int, Field(ge=1, le=MAX_TOP_K)]
_Name = Annotated[str, Field(pattern=NAME_PATTERN, description="A stored vocabulary, in place of words.")]


def _one_of(*choices: list[str]) -> dict[str, Any]:
    """Tells the spec that a body has exactly one of these sets of word fields."""
    fields = {name for choice in choices for name in choice}
    rules = [
        {
            "required": choice,
            "properties": {
                name: {"not": {"type": "null"}} if name in choice else {"type": "null"} for name in sorted(fields)
            },
        }
        for choice in choices
    ]
    return {"oneOf": rules}


class Words(BaseModel):
    """Every combination of `attributes` and `objects`, or just the `pairs`; less those in `exclude`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra=_one_of(["attributes", "objects"], ["pairs"])
    )

    attributes: _WordsOrGroups | None = None
    objects: _Words | None = None
    pairs: _Pairs | None = None
    exclude: _Excluded | None = None
    applies_to: _ListsByName | None = None
    read_as: _ListsByName | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name in Words.model_fields if (value := getattr(self, name)) is not None}


class Question(Words):
    """With neither words nor a stored vocabulary, the model's own words are used."""

    model_config = ConfigDict(json_schema_extra=_one_of(["attributes", "objects"], ["pairs"], ["vocabulary"], []))

    image: str = Field(
        description="The image file, in base64.", json_schema_extra={"contentEncoding": "base64", "minLength": 1}
    )
    vocabulary: _Name | None = None
    top_k: _TopK = 5


class FormQuestion(BaseModel):
    """Repeat `attributes` and `objects`, one word to a field."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=_one_of(["attributes", "objects"], ["vocabulary"], []))

    image: Annotated[bytes, WithJsonSchema({"type": "string", "format": "binary", "minLength": 1})]
    attributes: _Words | None = None
    objects: _Words | None = None
    vocabulary: _Name | None = None
    top_k: _TopK = 5

    def given(self) -> dict[str, Any]:
        return self.model_dump(include={"attributes", "objects"}, exclude_none=True)


class SceneQuestion(Question):
    """With `known`, `objects` may be left out. `top_k` shortens each group's ranking."""

    model_config = ConfigDict(
        json_schema_extra=_one_of(["attributes", "objects"], ["attributes"], ["pairs"], ["vocabulary"], [])
    )

    known: _Known | None = None
    boxes: _Boxes | None = None
    min_score: _Share = DEFAULT_MIN_SCORE
    top_k: _TopK = MAX_TOP_K


class FormSceneQuestion(FormQuestion):
    """Repeat `known` too, and `boxes`, each as left,top,right,bottom."""

    model_config = ConfigDict(json_schema_extra=_one_of(["attributes", "objects"], ["attributes"], ["vocabulary"], []))

    known: _Known | None = None
    boxes: Annotated[list[Any], WithJsonSchema({"type": "array", "items": {"type": "string"}})] | None = None
    min_score: _Share = DEFAULT_MIN_SCORE
    top_k: _TopK = MAX_TOP_K

    @field_validator("boxes")
    @classmethod
    def _as_numbers(cls, fields: list[Any]) -> list[Any]:
        """A field may also hold a JSON list of boxes."""
        texts = [text.strip("[], \n") for field in fields for text in str(field).rstrip("] \n").split("]")]
        return [[float(edge) for edge in text.split(",")] for text in texts]


class BatchPhoto(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    image: str
    id: str | int | None = None


class BatchQuestion(Words):
    """A photo is its file in base64, or an object with that and an `id`."""

    model_config = Question.model_config

    images: list[BatchPhoto | str] = Field(min_length=1, max_length=MAX_BATCH_PHOTOS)
    vocabulary: _Name | None = None
    top_k: _TopK = 5


class FormBatchQuestion(FormQuestion):
    """Repeat `image`. Repeat `id` as often, or the files' names are the ids."""

    image: Annotated[list[bytes], WithJsonSchema({"type": "array", "items": {"type": "string", "format": "binary"}})]  # type: ignore[assignment]
    id: list[str] | None = None


class EmbeddingQuestion(BaseModel):
    """As OpenAI's. With the modality `image`, each input is a `data:` URI. `model` and `user` are ignored."""

    model_config = ConfigDict(extra="forbid", strict=True)

    input: Annotated[list[str], Field(min_length=1, max_length=MAX_BATCH_TEXTS)] | str
    modality: Literal["text", "image"] = "text"
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    model: str | None = None
    user: str | None = None


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingAnswer(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


class SearchQuestion(BaseModel):
    """Give `text`; or `attribute` and `object`; or `like`, an image file in base64."""

    model_config = ConfigDict(extra="forbid", strict=True)

    text: str | None = None
    attribute: str | None = None
    object: str | None = None
    like: str | None = None
    top_k: _TopK = DEFAULT_HITS


class HitAnswer(BaseModel):
    id: str
    image: str
    score: float
    box: list[float] | None = None


class SearchAnswer(BaseModel):
    hits: list[HitAnswer]


class ThingAnswer(BaseModel):
    object: str
    score: float
    box: list[float]
    attributes: dict[str, list[WordScore]]


class SceneAnswer(BaseModel):
    things: list[ThingAnswer]
    warnings: list[str] = []


class Answer(BaseModel):
    predictions: list[Prediction]
    attributes: list[WordScore]
    objects: list[WordScore]
    match: float
    warnings: list[str] = []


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
    training: str | None
    device: str
    precision: str
    encoding: str
    limits: dict[str, int | float]


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorAnswer(BaseModel):
    error: ErrorDetail


class BatchResult(Answer):
    id: str | int | None


class BatchError(ErrorAnswer):
    id: str | int | None


class BatchAnswer(BaseModel):
    results: list[BatchResult | BatchError]
    warnings: list[str] = []
