"""What the user has said of a photo, and how it takes the place of the model's answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ovczsl.collection.instances import Mark
from ovczsl.collection.labels import StoredLabel
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, groups_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import NONE_OF_THESE, OBJECT_COLUMN
from ovczsl.model.results import Prediction
from ovczsl.scenes.results import Thing
from ovczsl.scoring.ranking import WordScore

# By column.
Words = dict[str, str]


@dataclass(frozen=True)
class Given:
    """`known` is the cell of a known column. `words` label the main thing, and `things` those that are named."""

    known: str = ""
    words: Words = field(default_factory=dict)
    things: dict[Mark, Words] = field(default_factory=dict)
    # As `match_marks` takes it.
    sought: frozenset[str] = frozenset()

    @property
    def has_labels(self) -> bool:
        return bool(self.words or self.things)

    @property
    def object(self) -> str:
        return self.words.get(OBJECT_COLUMN, self.known)

    def of_main(self, thing: str) -> Words:
        """The labels of the main thing, if that is a `thing`. Of several such things, none is known to be it."""
        own = [words for mark, words in self.things.items() if mark.object == thing]
        return (own[0] if len(own) == 1 else {}) | self.words


def words_by_column(vocabulary: Vocabulary) -> dict[str, list[str]]:
    groups = {group.name: [vocabulary.attributes[a] for a in group.attributes] for group in groups_of(vocabulary)}
    return {OBJECT_COLUMN: list(vocabulary.objects), **groups}


def given_by_photo(labels: Sequence[StoredLabel], vocabulary: Vocabulary, sought: frozenset[str]) -> dict[str, Given]:
    """By id, spelt as in the vocabulary. A column with none of its labels among the words answers another question."""
    columns = words_by_column(vocabulary)
    names = {word_key(name): name for name in columns}
    spellings = {word_key(name): {word_key(word): word for word in words} for name, words in columns.items()}
    used = defaultdict[str, set[str]](set)
    for label in labels:
        for name, word in label.words.items():
            used[word_key(name)].add(word_key(word))
    real = {key: used[key] - {NONE_OF_THESE} for key in names}
    asked = {key for key in names if not real[key] or real[key] & spellings[key].keys()}

    photos = defaultdict[str, Given](lambda: Given(sought=sought))
    for label in labels:
        keyed = {word_key(name): word for name, word in label.words.items()}
        words = {names[key]: spellings[key].get(word_key(word), word) for key, word in keyed.items() if key in asked}
        if label.thing is None:
            photos[label.id].words.update(words)
        elif thing := spellings[OBJECT_COLUMN].get(word_key(label.thing)):
            photos[label.id].things[label.mark._replace(object=thing)] = {OBJECT_COLUMN: thing} | words
        elif label.box:  # Its thing may be there under another name.
            photos[label.id].things[label.mark] = words
    return dict(photos)


def labelled_pairs(pairs: Sequence[Prediction], words: Words, columns: Mapping[str, Iterable[str]]) -> list[Prediction]:
    """The labelled pairs come first. Those that a label rules out get 0, and the others share their probability."""
    thing = words.get(OBJECT_COLUMN)
    attributes = list(dict.fromkeys(words[name] for name in columns if name in words and name != OBJECT_COLUMN))
    rivals = {word for name in words.keys() - {OBJECT_COLUMN} for word in columns[name]} - set(attributes)

    def fits(pair: Prediction) -> bool:
        return thing in (None, pair.object) and pair.attribute not in rivals

    fitting = _as_shares([pair for pair in pairs if fits(pair)])
    best = (fitting or pairs)[0]
    if attributes and thing:
        first = [Prediction(attribute, thing, 1.0) for attribute in attributes]
    elif attributes:
        score = min(sum(pair.score for pair in fitting or pairs if pair.object == best.object), 1.0)
        first = [Prediction(attribute, best.object, score) for attribute in attributes]
    else:
        first = [replace(best, object=thing or best.object)]
    taken = {(pair.attribute, pair.object) for pair in first}
    others = fitting + [replace(pair, score=0.0) for pair in pairs if not fits(pair)]
    return first + [pair for pair in others if (pair.attribute, pair.object) not in taken]


def _as_shares(pairs: list[Prediction]) -> list[Prediction]:
    total = sum(pair.score for pair in pairs) or 1.0
    return [replace(pair, score=pair.score / total) for pair in pairs]


def labelled_thing(thing: Thing, words: Words) -> Thing:
    attributes = dict(thing.attributes)
    match = dict(thing.match)
    for group, word in words.items():
        if group != OBJECT_COLUMN:
            others = [WordScore(other.name, 0.0) for other in attributes.get(group, ()) if other.name != word]
            attributes[group] = (WordScore(word, 1.0), *others)
            match[group] = 1.0
    if OBJECT_COLUMN in words:
        return Thing(words[OBJECT_COLUMN], 1.0, thing.box, attributes, match)
    return replace(thing, attributes=attributes, match=match)
