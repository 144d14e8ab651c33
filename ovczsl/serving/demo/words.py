"""The words of the demo's two boxes."""

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.typed import refuse_group_names, typed_groups
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import split_typed_words

# Model-written.
_COLOURS = "colour: black, white, grey, red, orange, yellow, green, blue, purple, pink, brown"
PRESETS = {
    "The model's own": ("", ""),
    "Fruit": (
        "state: fresh, rotten, sliced, peeled, dried\ncolour: red, orange, yellow, green, purple, brown",
        "apple, banana, orange, pear, lemon, peach, grapes, strawberry, tomato",
    ),
    "Clothes": (
        f"{_COLOURS}, beige\npattern: plain, striped, checked, floral",
        "shirt, sweater, dress, skirt, trousers, shorts, jacket, shoes, handbag, hat",
    ),
    "Furniture": (
        f"{_COLOURS}\nmaterial: wooden, metal, leather, fabric, glass, plastic\nage: new, antique",
        "chair, table, sofa, bed, lamp, shelf, cabinet",
    ),
    "Vehicles": (
        f"{_COLOURS}, silver\ncondition: new, used, rusty, wrecked, muddy, vintage",
        "car, van, truck, bus, train, bicycle, motorcycle, boat, airplane",
    ),
}


def read_words(attributes: str, objects: str) -> Vocabulary | None:
    groups, things = typed_groups(attributes), split_typed_words(objects)
    refuse_group_names(things, "Only attributes have groups. List the objects without a name.")
    if bool(groups) != bool(things):
        raise VocabularyError("Type both attributes and objects, or leave both empty for the model's own words.")
    return Vocabulary(groups, things) if things else None
