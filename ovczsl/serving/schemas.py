"""The bodies of requests and answers, as the OpenAPI spec shows them."""

import base64
import math
import re
from contextlib import suppress
from io import BytesIO
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema

from ovczsl.collection.filters import COMPARISONS, MAX_CONDITIONS, MAX_VALUES
from ovczsl.collection.hits import Hit, Ranked, ReadAs
from ovczsl.defaults import DEFAULT_HITS, DEFAULT_MIN_SCORE
from ovczsl.errors import ImageError, QuestionError
from ovczsl.inputs.questions import FINDERS, MAX_GIVEN, Box
from ovczsl.inputs.vocabulary.numbering import MAX_LISTED_PAIRS
from ovczsl.inputs.vocabulary.word_lists import MAX_WORD_LENGTH, MAX_WORDS
from ovczsl.model.results import Prediction
from ovczsl.scoring.ranking import MAX_TOP_K, WordScore

MAX_BATCH_PHOTOS = 64
MAX_BATCH_TEXTS = 2048
# So many texts count as the work of one photo.
_TEXTS_PER_PHOTO = 8
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

# `Vocabulary` checks the items, and words its refusals better than a schema error does.
_WORD = {"type": "string", "minLength": 1, "maxLength": MAX_WORD_LENGTH}
_PAIR = {
    "anyOf": [
        {"type": "array", "items": _WORD, "minItems": 2, "maxItems": 2},
        {"type": "object", "properties": {"attribute": _WORD, "object": _WORD}, "required": ["attribute", "object"]},
    ]
}
WORD_LIST = {"type": "array", "items": _WORD, "minItems": 1, "maxItems": MAX_WORDS}
_LISTS_BY_NAME = {"type": "object", "additionalProperties": WORD_LIST}
_Words = Annotated[list[Any], WithJsonSchema(WORD_LIST)]
_WordsOrGroups = Annotated[list[Any] | dict[str, Any], WithJsonSchema({"anyOf": [WORD_LIST, _LISTS_BY_NAME]})]
_ListsByName = Annotated[dict[str, Any], WithJsonSchema(_LISTS_BY_NAME)]
_Known = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _WORD, "maxItems": MAX_GIVEN})]
_BOX = {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 1}, "minItems": 4, "maxItems": 4}
_Boxes = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _BOX, "maxItems": MAX_GIVEN})]
_Share = Annotated[float, Field(ge=0, le=1)]
_PAIR_LIST = {"type": "array", "items": _PAIR, "maxItems": MAX_LISTED_PAIRS}
_Pairs = Annotated[list[Any], WithJsonSchema(_PAIR_LIST | {"minItems": 1})]
_Excluded = Annotated[list[Any], WithJsonSchema(_PAIR_LIST)]
_CELL = {"type": ["string", "number", "boolean", "null"]}
_COMPARISON = {
    "type": "object",
    "properties": {test: {"type": ["string", "number"]} for test in COMPARISONS.values()},
    "additionalProperties": False,
    "minProperties": 1,
}
_CONDITIONS = {
    "type": "object",
    "description": "By column: a value, a list of values, or comparisons. A photo must meet all of them.",
    "examples": [{"brand": ["Acme", "Bolt"], "price": {"lt": 50}}],
    "additionalProperties": {"anyOf": [_CELL, {"type": "array", "items": _CELL, "maxItems": MAX_VALUES}, _COMPARISON]},
    "maxProperties": MAX_CONDITIONS,
}
# `Filter` checks it, and its refusals give an example.
_Where = Annotated[Any, WithJsonSchema(_CONDITIONS)]
_TopK = Annotated[int, Field(ge=1, le=MAX_TOP_K)]
_Name = Annotated[str, Field(pattern=NAME_PATTERN, description="A stored vocabulary, in place of words.")]


def from_base64(text: str) -> bytes:
    """Line breaks and a browser's `data:` prefix are passed over."""
    prefix = re.match(r"data:[^,]{0,100};base64,", text)
    try:
        return base64.b64decode("".join(text[prefix.end() if prefix else 0 :].split()), validate=True)
    except ValueError:
        raise QuestionError("image is not valid base64. URLs and paths are never opened.") from None


def _photo(sent: object) -> bytes | BytesIO:
    """Never text, which the decoder would open as a path. BentoML's client sends bytes or text as a list."""
    if isinstance(sent, bytes | BytesIO):
        return sent
    if isinstance(sent, str):
        return from_base64(sent)
    if isinstance(sent, list):
        with suppress(TypeError, ValueError):
            return from_base64("".join(sent)) if sent and isinstance(sent[0], str) else bytes(sent)
    raise ValueError("give the image file's bytes, which JSON holds in base64")


def _photo_or_error(sent: object) -> bytes | BytesIO | ImageError:
    try:
        return _photo(sent)
    except QuestionError as error:
        return ImageError(str(error))


_BASE64 = WithJsonSchema({"type": "string", "contentEncoding": "base64", "minLength": 1})
_Photo = Annotated[Any, PlainValidator(_photo), _BASE64]


def _one_of(*choices: list[str]) -> dict[str, Any]:
    """Tells the spec that a body has exactly one of these sets of word fields."""
    fields = {name for choice in choices for name in choice}
    absent = {name: {"type": "null"} for name in sorted(fields)}
    present = {"not": {"type": "null"}}
    return {"oneOf": [{"required": one, "properties": absent | dict.fromkeys(one, present)} for one in choices]}


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def size(self) -> int:
        """Its work, counted in photos."""
        return 1


class Words(Body):
    """Every combination of `attributes` and `objects`, or just the `pairs`; less those in `exclude`."""

    model_config = ConfigDict(json_schema_extra=_one_of(["attributes", "objects"], ["pairs"]))

    attributes: _WordsOrGroups | None = None
    objects: _Words | None = None
    pairs: _Pairs | None = None
    exclude: _Excluded | None = None
    applies_to: _ListsByName | None = None
    read_as: _ListsByName | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in Words.model_fields and value is not None}


class WordsOrName(Words):
    model_config = ConfigDict(json_schema_extra=_one_of(["attributes", "objects"], ["pairs"], ["vocabulary"], []))

    vocabulary: _Name | None = None


class Question(WordsOrName):
    """With neither words nor a stored vocabulary, the model's own words are used."""

    image: _Photo
    top_k: _TopK = 5


class SceneQuestion(WordsOrName):
    """With `known`, `objects` may be left out. `top_k` shortens each group's ranking."""

    model_config = ConfigDict(
        json_schema_extra=_one_of(["attributes", "objects"], ["attributes"], ["pairs"], ["vocabulary"], [])
    )

    image: _Photo
    known: _Known | None = None
    boxes: _Boxes | None = None
    min_score: _Share = DEFAULT_MIN_SCORE
    finder: Annotated[str, WithJsonSchema({"type": "string", "enum": list(FINDERS)})] = "auto"
    top_k: _TopK | None = None


class BatchPhoto(Body):
    image: Annotated[Any, PlainValidator(_photo_or_error), _BASE64]
    id: str | int | None = None


_WITHOUT_ID = BeforeValidator(lambda sent: {"image": sent} if isinstance(sent, str) else sent, BatchPhoto | str)


class BatchQuestion(WordsOrName):
    """A photo is its file in base64, or an object with that and an `id`."""

    images: list[Annotated[BatchPhoto, _WITHOUT_ID]] = Field(min_length=1, max_length=MAX_BATCH_PHOTOS)
    top_k: _TopK = 5

    def size(self) -> int:
        return len(self.images)


def _refuse_tokens(sent: object) -> object:
    """OpenAI's API also takes its own token numbers, which mean nothing to another model."""
    if isinstance(sent, list) and any(isinstance(item, int | list) for item in sent):
        raise QuestionError("input holds token arrays, which this model cannot read. Send text, as strings.")
    return sent


_Texts = Annotated[list[str], Field(min_length=1, max_length=MAX_BATCH_TEXTS)]


class EmbeddingQuestion(Body):
    """As OpenAI's. With the modality `image`, each input is a `data:` URI. `model` and `user` are ignored."""

    input: Annotated[_Texts | str, BeforeValidator(_refuse_tokens)]
    modality: Literal["text", "image"] = "text"
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    model: str | None = None
    user: str | None = None

    @property
    def inputs(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input

    def size(self) -> int:
        if self.modality == "text":
            return math.ceil(len(self.inputs) / _TEXTS_PER_PHOTO)
        if len(self.inputs) > MAX_BATCH_PHOTOS:
            raise QuestionError(f"The images are past the limit of {MAX_BATCH_PHOTOS}. Send fewer.")
        return len(self.inputs)


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingAnswer(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: dict[str, int]


class SearchQuestion(Body):
    """Give `text`; or `attribute` and `object`; or `like`, an image file in base64, with any `attribute` to change.

    `all`, or a `top_k` of null, asks for all the photos that match, and only those.
    """

    text: str | None = None
    attribute: str | list[str] | None = None
    object: str | None = None
    like: _Photo | None = None
    without: str | list[str] | None = None
    where: _Where | None = None
    top_k: _TopK | None = DEFAULT_HITS
    all: bool = False


class SearchAnswer(BaseModel):
    """`matching` counts the hits with a `match` of at least 0.5. The others are near misses."""

    hits: list[Hit]
    matching: int
    ranked: Ranked
    read_as: ReadAs | None
    warnings: list[str] = []


class Thing(BaseModel):
    """By group: `attributes` ranks the words, `match` says that one fits, and `words` has the best, or null."""

    object: str
    score: float
    box: Box
    attributes: dict[str, list[WordScore]]
    match: dict[str, float]
    words: dict[str, str | None]


class SceneAnswer(BaseModel):
    things: list[Thing]
    truncated: bool = False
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


class ListedModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "ovczsl"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ListedModel]


class ErrorDetail(BaseModel):
    code: str
    message: str
    type: str


class ErrorAnswer(BaseModel):
    error: ErrorDetail


class BatchResult(Answer):
    id: str | int | None


class BatchError(ErrorAnswer):
    id: str | int | None


class BatchAnswer(BaseModel):
    results: list[BatchResult | BatchError]
    warnings: list[str] = []
