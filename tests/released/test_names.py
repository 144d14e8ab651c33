"""What the user docs of de86d40 name in their prose and tables still exists."""

import inspect
from operator import attrgetter

import pytest

import ovczsl
from ovczsl.runs.recipe_files import flattened
from ovczsl.serving.settings import Settings
from ovczsl.training.registry import load_recipe
from tests.helpers import ROOT
from tests.released.pages import COMMANDS

LOADING = "--model --device --precision --encoding"
WORDS = "-a -o --group --vocabulary"
FLAGS = {
    "predict": f"{LOADING} {WORDS} --top-k --json --heat-maps",
    "describe": f"{LOADING} {WORDS} --known --min-score --draw --json",
    "tag": f"{LOADING} {WORDS} --out --top-k --overwrite --id-column --keep-columns --describe --min-score "
    "--known-column --engine --workers --address",
    "index": "--out --model --precision --id-column --vocabulary --engine",
    "search": "-a -o --like --top-k --json --sheet --model",
    "train": "--out --method --recipe --set --epochs --nel --transductive --unlabelled --model --overwrite --thin "
    "--group-columns --skip-bad-images",
    "evaluate": "-m --report --json --phase --open-world --top-k --all-pairs --share-right --no-validation-bias "
    "--softmax --word-vectors --scores --val-scores --scenes --group-columns --skip-bad-images",
    "split": "--out --open-vocabulary --conventional --seed --skip-bad-images",
    "export": "--out --precision",
    "serve": f"{LOADING} --api-key --store --collection --demo --max-megapixels --max-body-mb --max-new-words "
    "--max-queue --host --port --workers",
    "demo": "--collection",
}
KEYWORDS = {
    "predict": "top_k model device precision encoding",
    "describe": "known boxes min_score",
    "tag": "top_k describe min_score known_column id_column keep_columns overwrite",
    "train": "method recipe epochs nel transductive unlabelled settings model overwrite thin group_columns "
    "skip_bad_images",
    "evaluate": "phase open_world top_k all_pairs",
    "Recognizer.load": "device precision encoding",
    "Recognizer.predict_many": "return_errors",
    "Recognizer.describe": "known boxes min_score",
    "Recognizer.describe_many": "min_score",
    "Recognizer.embed_images": "images",
    "Recognizer.embed_texts": "texts",
    "Collection.update": "id_column",
    "Collection.search": "top_k attribute object like",
}
RECIPE_KEYS = {
    "": "method seed epochs batch_size precision keep top_k open_world feasibility",
    "optimiser.": "rate weight_decay milestones patience factor average",
    "images.": "backbone live views photos_per_pair val_photos",
    "text.": "encoder input template standardise",
    "nel.": "enabled k draw smoothing true_share pair_weight word_weight lists words similarity leakage",
    "transductive.": "epochs rate steps ratio q candidates balance",
    "model.": "cross_attention gated_pooling centre_cells norm_over residual",
}
RECIPES = """adapter compcos-mit-states-open compcos-ut-zappos-cpu epica-cpu epica-mit-states epica-ut-zappos
epica-mit-states-conventional epica-ut-zappos-conventional finetune finetune-nel finetune-zero-shot le-cpu oadis-cgqa
oadis-cpu oadis-mit-states oadis-ut-zappos-cpu oadis-vaw-czsl"""


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_its_flags(command):
    flags = {flag for option in COMMANDS[command].params for flag in [*option.opts, *option.secondary_opts]}
    assert set(FLAGS[command].split()) <= flags


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_function_has_its_keywords(name):
    keywords = set()
    for parameter in inspect.signature(attrgetter(name)(ovczsl)).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            [unpacked] = parameter.annotation.__args__
            keywords.update(unpacked.__annotations__)
        else:
            keywords.add(parameter.name)
    assert set(KEYWORDS[name].split()) <= keywords


@pytest.mark.parametrize("name", ["ImageError", "VocabularyError", "ModelError"])
def test_an_error_is_an_ovczsl_error(name):
    assert issubclass(getattr(ovczsl, name), ovczsl.OvczslError)


def test_a_recipe_has_its_keys():
    named = {section + key for section, keys in RECIPE_KEYS.items() for key in keys.split()}
    assert named <= flattened(load_recipe(None, ["method=epica"]).model_dump()).keys()


@pytest.mark.parametrize("name", RECIPES.split())
def test_a_recipe_file_loads(name):
    assert load_recipe(ROOT / "training" / f"{name}.toml").method == name.split("-")[0]


def test_the_servers_flags_are_also_variables(monkeypatch):
    given = {"model": "mine", "api_key": "secret", "max_queue": 7, "max_new_words": 8, "max_body_mb": 9, "demo": True}
    for name, value in given.items():
        monkeypatch.setenv(f"OVCZSL_{name.upper()}", str(value))
    settings = Settings.from_environment()
    assert {name: getattr(settings, name) for name in given} == given
