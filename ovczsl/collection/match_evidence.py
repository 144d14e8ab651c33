"""What speaks for a whole photo's being what a search asks for. A cosine alone means little from query to query.

So the query competes, photo by photo, with everyday words, and is seen beside a sample of the collection.
"""

from collections.abc import Callable

import numpy as np

from ovczsl.arrays import Scores, Vectors, logistic, products, unit
from ovczsl.embeddings.families import Kinship
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.formats.folder.manifest import Prompts
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from ovczsl.keeping import kept
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.matching import plain_shifts

# From photos' vectors to named terms, each a number or one for each photo.
Evidence = Callable[[Vectors], dict[str, Scores | float]]

# Both lists are model-written. A photo that one of the first fits best is a scene: it shows many things, each a little.
_SCENES = (
    *("road", "street", "city", "garden", "field", "forest", "mountain", "desert", "beach", "sea", "lake", "river"),
    *("sky", "kitchen", "bathroom", "living room", "office", "house", "building", "wall", "floor", "ground", "room"),
    *("pavement", "window", "crowd", "grass", "trees", "water", "table", "person", "man", "woman", "child"),
)
_WORN = ("shirt", "jacket", "dress", "skirt", "trousers", "shoes", "belt", "handbag", "hat", "scarf", "glasses")
# A word this near to the query is another name for it, and no rival.
_SYNONYM_NEARNESS = 0.6
_SCENE_SCALE = 100
_ATTRIBUTES_KEPT = 256
# A few photos say little about the spread of a query's cosines, so this many with the usual spread are added.
_USUAL_PHOTOS = 8
_USUAL_SPREAD = 0.015


class Rivals:
    """The everyday words, as one model reads them."""

    def __init__(self, text: TextEncoder, prompts: Prompts) -> None:
        self._reader = text, prompts
        self._words = list(dict.fromkeys([*everyday_vocabulary().objects, *BACKGROUND]))
        self._vectors = unit(encode_words(text, prompts, self._words))
        self._centre = self._vectors.mean(axis=0)
        self._centred = unit(self._vectors - self._centre)
        self._is_scene = np.isin(self._words, _SCENES)
        self.of_attribute = kept(self._of_attribute, _ATTRIBUTES_KEPT)

    def nearest(self, vector: Vectors) -> str:
        return self._words[products(unit(vector)[None], self._vectors).argmax()]

    def of_subject(self, vector: Vectors, sample: Vectors) -> Evidence:
        """That a photo shows what a text's vector says. `sample` has some photos of the collection."""
        query = unit(vector)
        nearness = products(unit(query - self._centre)[None], self._centred)[0]
        is_rival = nearness < _SYNONYM_NEARNESS
        worn = float(nearness[np.isin(self._words, _WORN)].mean())
        rows = np.concatenate([query[None], self._vectors])

        def contest(photos: Vectors) -> tuple[Scores, Scores, Scores]:
            cosines = products(photos, rows)
            own, others = cosines[:, 0], cosines[:, 1:]
            return own, own - others[:, is_rival].max(axis=1, initial=-1), others

        usual, leads, _ = contest(sample)
        spread = np.sqrt((len(usual) * usual.var() + _USUAL_PHOTOS * _USUAL_SPREAD**2) / (len(usual) + _USUAL_PHOTOS))
        best = leads.max()

        def evidence(photos: Vectors) -> dict[str, Scores | float]:
            own, lead, others = contest(photos)
            as_scene, as_thing = (others[:, words].max(axis=1) for words in (self._is_scene, ~self._is_scene))
            scene = logistic(_SCENE_SCALE * (as_scene - as_thing))
            return {
                "cosine": own,
                "any word's cosine": others.mean(axis=1),
                "lead": lead,
                "scene": scene,
                "lead, in a scene": scene * lead,
                "worn, in a scene": scene * worn,
                "spread": float(spread),
                # A rare thing is not in the sample, so the photo itself counts too.
                "seen in the collection": np.maximum(lead, best).clip(max=0),
            }

        return evidence

    def _of_attribute(self, word: str, thing: str) -> tuple[bool, Evidence]:
        """Whether the word is of a family such as the colours, and the evidence that a thing in the photo has it."""
        rivals = Kinship(*self._reader, [word]).rivals(0)
        own = plain_shifts(*self._reader, [word], [thing])[0][0]
        if not rivals:
            return False, lambda photos: {"lead": products(photos, own)[:, 0]}
        others = plain_shifts(*self._reader, rivals, [thing])[0][0]

        def evidence(photos: Vectors) -> dict[str, Scores | float]:
            shift = products(photos, own)[:, 0]
            return {"shift": shift, "lead": shift - products(photos, others).max(axis=1)}

        return True, evidence


def of_likeness(vector: Vectors) -> Evidence:
    """That a photo shows the same kind of thing as another photo."""
    return lambda photos: {"cosine": products(unit(photos), unit(vector)[None])[:, 0]}
