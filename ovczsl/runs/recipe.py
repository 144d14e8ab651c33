"""A recipe: every setting of a training run. `training/README.md` explains each."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ovczsl.scoring.ranking import MAX_TOP_K

Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

_CAVEATS = {"analog": " (a stand-in)"} | dict.fromkeys(["sekg", "tfvaegan"], " (held-out words named beforehand)")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)


class OptimiserSettings(Section):
    """Adam. The rate is multiplied by `factor` after each milestone, and when `patience` epochs bring no gain."""

    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    milestones: list[PositiveInt] = []
    patience: NonNegativeInt = 0
    factor: PositiveFloat = 0.1
    # An epoch's model is the mean of its steps' weights, which is steadier than the last step's.
    average: bool = False


class ImageSettings(Section):
    backbone: str = "microsoft/resnet-18"
    live: bool = False
    views: PositiveInt = 1
    photos_per_pair: NonNegativeInt = 0
    val_photos: NonNegativeInt = 0


class TextSettings(Section):
    encoder: str = "google-bert/bert-base-uncased"
    input: Literal["phrases", "words"] = "phrases"
    template: str = "{}"
    standardise: bool = False


class NelSettings(Section):
    enabled: bool = False
    k: PositiveInt = 5
    smoothing: Share = 0.8
    true_share: Share = 0.5
    pair_weight: Share = 0.2
    word_weight: Share = 0.05
    draw: Literal["random", "nearest"] = "random"
    leakage: Literal["unfiltered", "no-held-out-pairs", "no-held-out-words"] = "unfiltered"
    lists: str = ""
    words: str = ""
    similarity: str = "sentence-transformers/all-MiniLM-L6-v2"


class CorrectionSettings(Section):
    """How a paper's method corrects SigLIP's scores. `research/methods/corrected.py` has the formula."""

    gain_rate: PositiveFloat = 0.3
    discount_rate: NonNegativeFloat = 0.02
    # A word's cosine with the nearest training word, up to which it is not corrected.
    familiar_from: float = Field(default=0.8, ge=-1, le=0.85)


class TransductiveSettings(Section):
    enabled: bool = False
    # "test", "val" or a folder.
    photos: str = "test"
    shares: bool = True
    # EpiCA's second phase. The rest are its settings.
    self_training: bool = False
    candidates: Literal["all", "unseen"] = "all"
    balance: bool = True
    epochs: PositiveInt = 10
    steps: NonNegativeInt = 0
    rate: PositiveFloat = 1e-4
    ratio: float = Field(default=10.0, ge=1)
    q: float = Field(default=0.5, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _self_train_if_tuned(cls, given: Any) -> Any:
        """Giving one of its settings asks for self-training, so that none is passed over in silence."""
        if isinstance(given, dict) and given.get("enabled") and given.keys() - {"enabled", "photos", "shares"}:
            return {"self_training": True} | given
        return given


class Recipe(Section):
    method: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: NonNegativeInt = 30
    batch_size: PositiveInt = 128
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    keep: Literal["best", "last"] = "best"
    top_k: int = Field(default=1, ge=1, le=MAX_TOP_K)
    open_world: bool = False
    feasibility: Literal["none", "mask", "penalty"] = "none"
    optimiser: OptimiserSettings = OptimiserSettings()
    images: ImageSettings = ImageSettings()
    text: TextSettings = TextSettings()
    nel: NelSettings = NelSettings()
    correction: CorrectionSettings = CorrectionSettings()
    transductive: TransductiveSettings = TransductiveSettings()
    # Checked against the method's own `Settings`.
    model: dict[str, Any] = {}

    @property
    def title(self) -> str:
        """What must be said wherever a result of this recipe is shown."""
        name = self.method + _CAVEATS.get(self.method, "")
        return name + (f" + NEL (neighbours: {self.nel.leakage})" if self.nel.enabled else "")

    def title_after(self, steps: list[str]) -> str:
        """For a model that took these steps on unlabelled photos."""
        return self.title + (f", transductive ({' and '.join(steps)})" if steps else "")
