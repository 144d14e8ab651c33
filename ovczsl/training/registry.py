"""Every method of training: the settings that it uses, its defaults, and what runs it. Torch is loaded on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ovczsl.defaults import DEFAULT_METHOD, DEFAULT_MODEL
from ovczsl.errors import OvczslError
from ovczsl.installs import require
from ovczsl.research.backbones.registry import BACKBONES, checkpoint_of, family_of
from ovczsl.runs.plan import Plan
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.recipe_files import checked, flattened, given_settings, merge
from ovczsl.runs.summary import TrainSummary
from ovczsl.training.adapter import train_adapter
from ovczsl.training.own_methods import import_method

if TYPE_CHECKING:
    from ovczsl.research.methods.base import Method


@dataclass(frozen=True)
class Learner(ABC):
    """`uses` has keys of a recipe, whole sections of it, and flags. `defaults` is laid under the user's recipe."""

    uses: set[str]
    defaults: Mapping[str, Any]

    def takes(self, key: str) -> bool:
        return key in self.uses or key.partition(".")[0] in self.uses

    def completed(self, recipe: Recipe) -> Recipe:
        return recipe

    @abstractmethod
    def train(self, plan: Plan) -> TrainSummary | None:
        """Among several processes, only the first one writes and has a summary."""


class ClosedForm(Learner):
    def train(self, plan: Plan) -> TrainSummary | None:
        return train_adapter(plan)


@dataclass(frozen=True)
class ByEpochs(Learner):
    """`network` names a module of `ovczsl.research.methods` and its subclass of `Method`."""

    network: str

    def load(self) -> "type[Method]":
        require("train", "Training by epochs")
        kind: type[Method] = resolve_name(f"ovczsl.research.methods.{self.network}")
        return kind

    def completed(self, recipe: Recipe) -> Recipe:
        kind = self.load()
        kind.check(recipe)
        return recipe.model_copy(update={"model": checked(kind.Settings, recipe.model, "model.").model_dump()})

    def train(self, plan: Plan) -> TrainSummary | None:
        from ovczsl.research import run

        return run.train(self.load(), plan)


@dataclass(frozen=True)
class OwnMethod(ByEpochs):
    kind: "type[Method]"

    def load(self) -> "type[Method]":
        return self.kind


_ALL = {"method", "seed", "images.backbone", "images.photos_per_pair", "images.val_photos"}
_ALL |= {"transductive.enabled", "transductive.photos", "transductive.shares"}
_LOOP = {"epochs", "batch_size", "precision", "keep", "top_k", "open_world", "feasibility", "optimiser"}
_NEL_LOSS = {"nel.enabled", "nel.k", "nel.smoothing", "nel.true_share", "nel.pair_weight", "nel.draw"}
_BY_EPOCHS = _ALL | _LOOP | _NEL_LOSS | {"nel.leakage", "nel.lists", "nel.words"}
_PAPERS = _BY_EPOCHS | {"images", "text", "nel.similarity", "model"}

_PRETRAINED = {"images.backbone": DEFAULT_MODEL, "precision": "fp32"}
_BASELINE = {"epochs": 60, "optimiser.rate": 3e-4, "optimiser.weight_decay": 5e-5}
_LINEAR = _PRETRAINED | {
    "epochs": 40,
    "batch_size": 64,
    "optimiser": {"rate": 0.06, "average": True},
    "text.input": "words",
    "nel": {"smoothing": 0.0, "true_share": 0.95},
}
_FINETUNE = _PRETRAINED | {"epochs": 20, "optimiser.rate": 1e-4, "text.template": "a photo of {}"}
_EPICA = {
    "epochs": 25,
    "batch_size": 64,
    "optimiser": {"rate": 1e-3, "milestones": [5, 10, 15, 20], "factor": 0.5},
    "text": {"input": "words", "standardise": True},
}
_WITHOUT_NEL = _ALL | _LOOP | {"images", "text", "model"}
_TMN = {"epochs": 5, "batch_size": 256, "optimiser.weight_decay": 5e-5, "text.input": "words"}
_SYMNET = {"epochs": 20, "batch_size": 256, "text.input": "words"}
_TAFENET = {"epochs": 30, "batch_size": 32, "optimiser.rate": 1e-4, "text.input": "words"}
# The methods that keep a table of words. RedWine and Analog use a word's vector only to find its row.
_TABLE = _WITHOUT_NEL - {"text"} | {"text.encoder", "text.input"}
_NO_BATCHES = _TABLE - {"batch_size", "optimiser"}
_RATES = {f"optimiser.{key}" for key in ("rate", "weight_decay", "milestones", "patience", "factor")}
_WORDS = {"text.input": "words"}
_RELEASED = _WORDS | {"batch_size": 512, "optimiser.rate": 1e-4, "optimiser.weight_decay": 5e-5}
_WITH_TABLES = {
    "attoperator": ByEpochs(_TABLE | {"text"}, _RELEASED | {"epochs": 1000}, "attoperator:AttOperator"),
    "redwine": ByEpochs(_TABLE, _RELEASED | {"epochs": 60}, "redwine:RedWine"),
    "analog": ByEpochs(_NO_BATCHES, _WORDS | {"epochs": 10}, "analog:Analog"),
    "sekg": ByEpochs(
        _NO_BATCHES | _RATES | {"text"}, _WORDS | {"epochs": 10, "optimiser.weight_decay": 5e-4}, "sekg:SEKG"
    ),
    "tfvaegan": ByEpochs(
        _NO_BATCHES | _RATES | {"text", "batch_size"},
        _WORDS | {"epochs": 300, "batch_size": 64, "optimiser.rate": 1e-4},
        "tfvaegan:TFVAEGAN",
    ),
}

METHODS: dict[str, Learner] = {
    "adapter": ClosedForm(_ALL | {"--thin", "--group-columns", "--finder"}, _PRETRAINED | {"keep": "last"}),
    "linear": ByEpochs(_BY_EPOCHS | {"--thin", "model"}, _LINEAR, "linear:Linear"),
    "finetune": ByEpochs(_BY_EPOCHS | {"--thin", "text.template"}, _FINETUNE, "finetune:FineTune"),
    "oadis": ByEpochs(_PAPERS | {"nel.word_weight"}, _BASELINE | {"epochs": 30, "batch_size": 64}, "oadis:OADis"),
    "le": ByEpochs(_PAPERS, _BASELINE, "le:LabelEmbed"),
    "compcos": ByEpochs(_PAPERS, _BASELINE, "compcos:CompCos"),
    "epica": ByEpochs(_PAPERS | {"transductive"}, _EPICA, "epica:EpiCA"),
    "tmn": ByEpochs(_WITHOUT_NEL, _TMN, "tmn:TMN"),
    "symnet": ByEpochs(_WITHOUT_NEL, _SYMNET, "symnet:SymNet"),
    "tafenet": ByEpochs(_WITHOUT_NEL, _TAFENET, "tafenet:TAFENet"),
    **_WITH_TABLES,
}
_CORRECTING = _PRETRAINED | {
    "epochs": 8,
    "batch_size": 64,
    # So strong a decay also holds the gain down, which helps the unseen pairs.
    "optimiser": {"rate": 1e-3, "weight_decay": 1e-2, "average": True},
    "text.input": "words",
    "nel": {"smoothing": 0.1, "true_share": 0.8},
}
_SMALL_OADIS = {"hidden": 128, "width": 128, "partners": "batch"}
_SMALL_EPICA = {"model.width": 32, "correction.gain_rate": 0.05}
# The methods that also run on SigLIP, with their defaults there. A gain's rate suits the size of its method's scores.
_ON_SIGLIP: dict[str, Mapping[str, Any]] = {
    "oadis": _CORRECTING | {"epochs": 6, "model": _SMALL_OADIS},
    "le": _CORRECTING | {"model.width": 128, "correction.gain_rate": 0.01},
    "compcos": _CORRECTING | {"model": {"hidden": 256, "width": 128}},
    "epica": _CORRECTING | _SMALL_EPICA | {"epochs": 4, "optimiser.weight_decay": 3e-2},
}
_AS_TYPED = {
    "nel.enabled": "nel.enabled (--nel)",
    "transductive.enabled": "transductive.enabled (--transductive, --unlabelled)",
    "--group-columns": "groups (--group-columns)",
}


def load_recipe(file: Path | None, *layers: Mapping[str, Any] | Iterable[str]) -> Recipe:
    """The method's defaults, then a TOML file, then each layer of single settings."""
    given = given_settings(file, *layers)
    name = _method_of(given)
    backbone = flattened(given).get("images.backbone")
    backbone = checkpoint_of(backbone) if isinstance(backbone, str) else None
    defaults = given_settings(None, _learner_on(backbone, name).defaults)
    named = given_settings(None, {"method": name, "images.backbone": backbone})
    recipe = checked(Recipe, merge(merge(defaults, given), named), "")
    refuse_unused(name, flattened(given), backbone)
    if recipe.transductive.enabled and not (recipe.transductive.shares or recipe.transductive.self_training):
        raise OvczslError("With transductive.shares=false, --transductive has nothing to do. Leave out one of them.")
    return METHODS[name].completed(recipe)


def recipe_for_collection(given: Mapping[str, Any], own_model: str, flags: Iterable[str]) -> Recipe:
    """A collection is taught in one way, by default from its own model. `flags` are those given for a data set."""
    method = _method_of(given)
    if method != DEFAULT_METHOD:
        raise OvczslError(
            f"The method {method} reads a data set's photos, and cannot train on a collection. Leave out --method."
        )
    unused = [key for key in [*flattened(given), *flags] if key not in {"method", "images.backbone"}]
    if unused:
        names = ", ".join(_AS_TYPED.get(key, key) for key in unused)
        raise OvczslError(f"Training on a collection does not use {names}. Leave that out.")
    return load_recipe(None, {"images.backbone": own_model}, given)


def adopt(typed: str) -> str:
    """For a method's name that the user typed. `module:Class` is imported, and joins the registry."""
    name = str(typed).strip()
    if ":" not in name:
        return name
    kind = import_method(name)
    ours = {f"ovczsl.research.methods.{one.network}": key for key, one in METHODS.items() if type(one) is ByEpochs}
    parent = next(filter(None, (ours.get(f"{base.__module__}:{base.__name__}") for base in kind.__mro__)), None)
    like = METHODS[parent or ("finetune" if kind.is_pretrained else "le")]
    METHODS[name] = OwnMethod(like.uses | {"model"}, like.defaults, name, kind)
    _ON_SIGLIP.pop(name, None)
    if kind.reads_new_words == "yes" and (parent is None or parent in _ON_SIGLIP):
        _ON_SIGLIP[name] = _ON_SIGLIP[parent] if parent else _CORRECTING
    return name


def check_spelling(given: Mapping[str, Any]) -> None:
    """Refuse a method or a setting that does not exist, whatever the method can do."""
    checked(Recipe, {**given, "method": _method_of(given)}, "")


def uses(given: Mapping[str, Any], key: str) -> bool:
    """Whether the method of these settings reads the key, on their backbone."""
    return _learner_on(flattened(given).get("images.backbone"), _method_of(given)).takes(key)


def _method_of(given: Mapping[str, Any]) -> str:
    name = str(given.get("method", DEFAULT_METHOD)).strip()
    if ":" in name and name not in METHODS:
        raise OvczslError(
            f"The method {name!r} is code, which ovczsl runs only when you type it after --method. "
            "If you trust it, name it there."
        )
    name = name if name in METHODS else name.lower()
    if name not in METHODS:
        raise OvczslError(f"Unknown method {name!r}. Use {', '.join(METHODS)}.")
    return name


def _learner_on(backbone: str | None, method: str) -> Learner:
    """On SigLIP, a paper's method has other defaults, and no text encoder or views to choose."""
    learner = METHODS[method]
    is_resnet = backbone is not None and checkpoint_of(backbone) == BACKBONES["resnet18"].checkpoint
    if is_resnet and "images.backbone" in learner.defaults:
        raise OvczslError(f"The method {method} needs an image-text model, and runs on no ResNet. Use siglip2.")
    if backbone is None or "images.backbone" in learner.defaults or family_of(backbone) != "siglip2":
        return learner
    if method not in _ON_SIGLIP:
        raise OvczslError(
            f"The method {method} runs only on a ResNet. Use --model resnet18, or --method {' or '.join(_ON_SIGLIP)}."
        )
    uses = learner.uses - {"images", "text", "nel.similarity"} | {"--thin", "correction"}
    return replace(learner, uses=uses, defaults=_ON_SIGLIP[method])


def refuse_unused(method: str, keys: Iterable[str], backbone: str | None = None) -> None:
    unused = [key for key in keys if not _learner_on(backbone, method).takes(key)]
    if not unused:
        return
    names = ", ".join(_AS_TYPED.get(key, key) for key in unused)
    if all(map(METHODS[method].takes, unused)):
        raise OvczslError(f"On SigLIP, the method {method} does not use {names}. Leave that out.")
    others = [name for name, learner in METHODS.items() if all(map(learner.takes, unused))]
    other_way = f", or choose a method that does: --method {' or '.join(others)}" if others else ""
    raise OvczslError(f"The method {method} does not use {names}. Leave that out{other_way}.")
