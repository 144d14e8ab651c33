"""A model folder's manifest. `exports/README.md` defines the format."""

import math
from pathlib import Path
from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ovczsl.formats.versions import Migration, unchanged

# Version 2 adds `heads`, `base`, `encoder` and the prompts' `context`, and version 3 `taught_literally`
# and `cell_head`.
MIGRATIONS: list[Migration] = [unchanged, lambda fields: fields | {"taught_literally": bool(fields.get("seen_pairs"))}]
MANIFEST_NAME = "manifest.json"
TOKENIZER_NAME = "tokenizer.json"
TOKEN_TABLE_NAME = "tokens.npy"
PRIORS_NAME = "priors.npy"
HEADS_NAME = "heads.npy"
REFERENCE_PRECISION = "fp32"
# The kinds of checkpoint, as transformers names them. A detector's folder has its family as its `method`.
MODEL_FAMILIES = ("siglip", "clip")
DETECTOR_FAMILIES = ("owlvit", "owlv2")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Preprocessing(_Section):
    """How a picture becomes `size` x `size` pixels. The graphs normalise the colours themselves."""

    size: int = Field(gt=0)
    short_side: int | None = None
    resample: int = Field(ge=0, le=5)


class TextWindow(_Section):
    length: int = Field(gt=0)
    pad_id: int
    unknown_id: int | None
    pool: Literal["window_end", "text_end", "mean"]


class Context(_Section):
    """How the caller's own words enter a composed pair. `photo` is the direction that all photos' vectors share.

    A pair of weights is for English words and for foreign ones, which `english` and `foreign` give examples of.
    """

    phrase: str
    object_weight: float
    attribute_weights: tuple[float, float]
    photo_weights: tuple[float, float]
    english: tuple[str, ...] = Field(min_length=1)
    foreign: tuple[str, ...] = Field(min_length=1)
    photo: tuple[float, ...]


class Prompts(_Section):
    """`carriers` maps each stand-in object to examples of the objects that it stands for."""

    phrase: str
    object: str
    carriers: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = {}
    context: Context | None = None

    @property
    def are_siglips(self) -> bool:
        """Only SigLIP's folders have a context. What was fitted on its cosines holds for no other model."""
        return self.context is not None

    @model_validator(mode="after")
    def _have_their_blanks(self) -> Self:
        phrases = [(section.phrase, {"attribute", "object"}) for section in (self, self.context) if section]
        for wording, blanks in [*phrases, (self.object, {"object"})]:
            if {blank for _, blank, _, _ in Formatter().parse(wording) if blank is not None} != blanks:
                raise ValueError(f"the wording {wording!r} must have the blanks {sorted(blanks)}")
        return self


class Calibration(_Section):
    logit_scale: float
    match_bias: float
    # Without it, `match` reads the best pair's cosine at `logit_scale`.
    match_scale: float | None = None
    seen_bias: float = 0.0

    def match(self, fit: float) -> float:
        logit = (self.logit_scale if self.match_scale is None else self.match_scale) * fit + self.match_bias
        return (1 + math.tanh(logit / 2)) / 2  # The logistic function, in a form that cannot overflow.


class PairNetwork(_Section):
    """A graph that makes pair vectors from text vectors, in place of composing them."""

    graph: str
    reads: Literal["words", "phrases"]
    # Where the network keeps a table of words, these are the only ones that it can score.
    attributes: tuple[str, ...] | None = None
    objects: tuple[str, ...] | None = None


class CrossGraph(_Section):
    """A graph that scores image vectors against pair vectors, in place of their dot product."""

    graph: str
    has_attention: bool


class HeadWords(_Section):
    """The words that have a row in the table of heads: each group's attributes in turn, and then the objects."""

    groups: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]]
    objects: tuple[str, ...]
    applies_to: dict[str, tuple[str, ...]]


class EncoderRecord(_Section):
    """Names an image encoder: by the hash of its fp32 graph, and by its vector of a fixed picture."""

    name: str
    fingerprint: str
    probe: tuple[float, ...]


class Variant(_Section):
    """The graphs of one precision, by file name."""

    image: str
    text: str


class StoredFile(_Section):
    size: int
    sha256: str


class Manifest(_Section):
    format_version: int = len(MIGRATIONS) + 1
    method: str
    scoring: Literal["dot_product", "cross"] = "dot_product"
    preprocessing: Preprocessing
    text_window: TextWindow
    prompts: Prompts
    calibration: Calibration
    pair_network: PairNetwork | None = None
    cross_scorer: CrossGraph | None = None
    image_head: str | None = None
    # A graph from a photo's vector and cells to what is scored. With it, the pair network reads composed pairs too.
    cell_head: str | None = None
    heads: HeadWords | None = None
    seen_pairs: tuple[tuple[str, str], ...] = ()
    # Training read "not rotten" whole, and not as the absence of "rotten".
    taught_literally: bool = False
    # Where a thin folder's encoders are. It has no variants of its own.
    base: tuple[str, ...] = ()
    encoder: EncoderRecord | None = None
    variants: dict[str, Variant]
    provenance: dict[str, str]
    files: dict[str, StoredFile]

    @property
    def is_detector(self) -> bool:
        return self.method in DETECTOR_FAMILIES

    @model_validator(mode="after")
    def _lists_its_own_files(self) -> Self:
        if REFERENCE_PRECISION not in self.variants and not (self.encoder and (self.variants or self.base)):
            raise ValueError(f"the {REFERENCE_PRECISION} variant is missing")
        graphs = {name for variant in self.variants.values() for name in (variant.image, variant.text)}
        if (self.scoring == "cross") != bool(self.cross_scorer and self.pair_network):
            raise ValueError("cross scoring goes with a cross scorer and a pair network")
        if self.cross_scorer:
            graphs.add(self.cross_scorer.graph)
        if self.image_head:
            graphs.add(self.image_head)
        if self.cell_head:
            if not (self.pair_network and self.prompts.carriers):
                raise ValueError("a cell head goes with a pair network and carriers")
            graphs.add(self.cell_head)
        if self.heads:
            graphs.add(HEADS_NAME)
        if self.pair_network:
            graphs.add(self.pair_network.graph)
        elif not self.prompts.carriers and not self.is_detector:
            raise ValueError("there are neither carriers nor a pair network")
        needed = graphs if self.base else graphs | {TOKENIZER_NAME, TOKEN_TABLE_NAME}
        for name in sorted(needed | self.files.keys()):
            if name not in self.files:
                raise ValueError(f"{name} is not listed under files")
            if Path(name).name != name:
                raise ValueError(f"{name} is not a file of the folder itself")
        return self


def weights_name(graph_name: str) -> str:
    return f"{graph_name}.data"
