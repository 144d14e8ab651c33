"""The words of the demo's two boxes."""

import re
from collections import defaultdict

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import split_typed_words

# Model-written.
PRESETS = {
    "The model's own": ("", ""),
    "Fruit": (
        "state: fresh, rotten, sliced, peeled, dried\ncolour: red, green",
        "apple, banana, orange, pear, lemon, tomato",
    ),
    "Clothes": (
        "colour: black, white, blue, red, green, brown\npattern: plain, striped",
        "shirt, dress, trousers, jacket, shoes, handbag, hat",
    ),
    "Furniture": (
        "material: wooden, metal, leather, plastic\nage: new, antique",
        "chair, table, sofa, bed, lamp, shelf",
    ),
    "Vehicles": ("new, rusty, wrecked, muddy, vintage", "car, truck, bus, bicycle, motorcycle, boat"),
}
_NAMED_GROUP = re.compile(r"([^:\uff1a]*)[:\uff1a](.*)")


def read_words(attributes: str, objects: str) -> Vocabulary | None:
    """A name and a colon start a group, which runs on to the next name. A ratio such as 3:4 is a word."""
    groups: dict[str, list[str]] = defaultdict(list)
    name = PLAIN_GROUP
    for word in split_typed_words(attributes):
        if (named := _NAMED_GROUP.fullmatch(word)) and any(map(str.isalpha, named[1])):
            name, word = named[1].strip(), named[2]
        groups[name] += [word] if word.strip() else []
    things = split_typed_words(objects)
    if bool(groups) != bool(things):
        raise VocabularyError("Type both attributes and objects, or leave both empty for the model's own words.")
    return Vocabulary(dict(groups), things) if things else None
