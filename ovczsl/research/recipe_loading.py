"""Putting a recipe together: the method's defaults, then a TOML file, then single settings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ovczsl.defaults import DEFAULT_METHOD
from ovczsl.errors import OvczslError
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.methods import method_named
from ovczsl.training.recipes.files import checked, given_settings, merge
from ovczsl.training.recipes.recipe import Recipe
from ovczsl.training.replacing import CHECKPOINT_NAME, RUN_FOLDER


def load_recipe(file: Path | None = None, overrides: Iterable[str] = ()) -> Recipe:
    """For training by epochs. Each override reads like `nel.k=10`."""
    return recipe_of(given_settings(file, overrides))


def recipe_for_run(given: dict[str, Any], out: Path) -> Recipe:
    """An unfinished run of the adapter may have had NEL by default, so it keeps what it had unless told otherwise."""
    path = out / RUN_FOLDER / CHECKPOINT_NAME
    if path.exists() and (stored := RunCheckpoint.load(path).recipe).method == DEFAULT_METHOD:
        given = merge({"nel": {"enabled": stored.nel.enabled}}, given)
    return recipe_of(given)


def recipe_of(given: dict[str, Any]) -> Recipe:
    name = str(given.get("method", DEFAULT_METHOD)).strip().lower()
    method = method_named(name)
    recipe = checked(Recipe, merge(method.defaults, given) | {"method": name}, "")
    recipe = recipe.model_copy(update={"model": checked(method.Settings, recipe.model, "model.").model_dump()})
    if recipe.text.template.count("{}") != 1 or set("{}") & set(recipe.text.template.replace("{}", "")):
        raise OvczslError(f"text.template is {recipe.text.template!r}. Give it one blank, as in 'a photo of {{}}'.")
    method.check(recipe)
    return recipe
