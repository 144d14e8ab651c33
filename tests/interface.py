"""The public interface as lines of text. `python -m tests.interface` prints them."""

import inspect

import typer

import ovczsl
from ovczsl.cli import app
from ovczsl.research.methods import METHODS
from ovczsl.serving.routes import build_api
from ovczsl.serving.settings import Settings
from ovczsl.training.recipes.recipe import Recipe


def python_names():
    for name in ovczsl.__all__:
        yield f"python {name}"
        value = getattr(ovczsl, name)
        if inspect.isfunction(value):
            yield from arguments(name, value)
        if inspect.isclass(value) and not issubclass(value, Exception):
            members = [*vars(value), *getattr(value, "__annotations__", {})]
            for member in sorted({member for member in members if not member.startswith("_")}):
                yield f"python {name}.{member}"
                if inspect.isroutine(function := getattr(value, member, None)):
                    yield from arguments(f"{name}.{member}", function)
    yield from arguments("Vocabulary", ovczsl.Vocabulary)


def arguments(name, function):
    parameters = [
        parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"
    ]
    for place, parameter in enumerate(parameters):
        position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        need = "required" if parameter.default is parameter.empty else "optional"
        yield f"python {name}({parameter.name}) {position} {need}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield f"cli {name} {' '.join([*parameter.opts, *parameter.secondary_opts])}"


def routes():
    spec = build_api(Settings(), None, None).openapi()
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            yield f"http {method.upper()} {path}"
            for kind, body in route.get("requestBody", {}).get("content", {}).items():
                yield from (f"http {method.upper()} {path} {kind} {key}" for key in body["schema"]["properties"])
    for name, schema in spec["components"]["schemas"].items():
        yield from (f"http {name}.{key}" for key in schema["properties"])
    yield from (f"variable OVCZSL_{name.upper()}" for name in Settings.model_fields)


def keys(prefix, mapping):
    for key, value in mapping.items():
        yield from keys(f"{prefix}{key}.", value) if isinstance(value, dict) else [prefix + key]


def evaluation_fields():
    matrix = {"scores": [[2.0, 1.0], [1.0, 2.0]], "labels": [0, 1], "pairs": [[0, 0], [1, 0]]}
    matrix |= {"pair_train": [True, False], "pair_val": [True, True], "pair_test": [True, True]}
    return keys("evaluation ", ovczsl.evaluate_scores(matrix, val_scores=matrix).to_dict())


def recipe_keys():
    yield from keys("recipe ", Recipe(method="").model_dump())
    for name, method in METHODS.items():
        yield f"recipe method={name}"
        yield from keys(f"recipe method={name} model.", method.Settings().model_dump())


def interface():
    return [*python_names(), *flags(), *routes(), *evaluation_fields(), *recipe_keys()]


if __name__ == "__main__":
    print(*interface(), sep="\n")
