"""Putting a recipe together: the method's defaults, then a TOML file, then single settings."""

from collections.abc import Iterable
from pathlib import Path

from ovczsl.defaults import DEFAULT_METHOD
from ovczsl.errors import OvczslError
from ovczsl.training.methods import method_named
from ovczsl.training.recipes.files import checked, merge, read_override, read_toml
from ovczsl.training.recipes.recipe import Recipe


def load_recipe(file: Path | None = None, overrides: Iterable[str] = ()) -> Recipe:
    """Each override reads like `nel.k=10`."""
    given = {} if file is None else read_toml(file)
    for override in overrides:
        given = merge(given, read_override(override))
    name = str(given.get("method", DEFAULT_METHOD)).strip().lower()
    method = method_named(name)
    recipe = checked(Recipe, merge(method.defaults, given) | {"method": name}, "")
    recipe = recipe.model_copy(update={"model": checked(method.Settings, recipe.model, "model.").model_dump()})
    if recipe.text.template.count("{}") != 1 or set("{}") & set(recipe.text.template.replace("{}", "")):
        raise OvczslError(f"text.template is {recipe.text.template!r}. Give it one blank, as in 'a photo of {{}}'.")
    method.check(recipe)
    return recipe
