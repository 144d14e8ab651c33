"""How well `match` tells the photos that a search asks for from the others, and the fitting of its weights.

Give it a folder with a collection of each set, named after the set; those of `street` and `coco` have things. One that
is missing is made. The weights are fitted on the first photos of each set, and every figure is from the other photos.
"F1" is that of `--all`, as a mean over the queries. "Hindsight" is the same for the set's best single threshold on
`score`. "Left out" has weights that were fitted without that set.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import SAMPLED_PHOTOS
from benchmarks.fit_finders import SETS, UNLABELLED, all_photos, objects_of
from ovczsl import Collection, Vocabulary
from ovczsl.arrays import Vectors, logistic, unit
from ovczsl.collection.hits import LEAST_MATCH
from ovczsl.collection.match import WEIGHTS_FILE, Matcher, Weights
from ovczsl.collection.match_evidence import Evidence, of_likeness
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.sample import USUAL_PHOTOS
from ovczsl.collection.store import Store, is_collection
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.evaluation.confidence import calibration_error
from ovczsl.files import write_atomically
from ovczsl.model.model import Model
from ovczsl.scoring.ranking import MAX_TOP_K

# How many photos of each set are fitted on, and how much the set counts. The finders were fitted on the same scenes.
FITTED = {"fashion": (300, 4), "street": (SETS["street"][0], 4), "coco": (SETS["coco"][0], 4), "fruit": (100, 1)}
SCENES = ("street", "coco")
REPORTED_SCENES = 100
# `coco` has most of its own kinds, so these are asked for too. The list is model-written.
NOT_IN_COCO = ["lion", "tiger", "cheetah", "monkey", "frog", "snake", "turtle", "butterfly", "spider", "piano"]
NOT_IN_COCO += ["rocket", "waterfall", "squirrel", "deer", "castle", "hammer", "penguin", "violin", "volcano", "camel"]
LEAST_PHOTOS = 3
LIKE_QUERIES = 40
# Of a collection that has nothing but what is asked for, beside the set as it is.
NARROW_WEIGHT = 0.1
# Without these, a search in a busy scene finds little. They make `match` somewhat generous, at a cost in calibration.
TRUE_WEIGHT = 2
ABSENT_WEIGHT = 4
RIDGE = 0.01
Asked = tuple[str | None, str]


class Photos(NamedTuple):
    """`pairs` has each photo's attributes, or None, and objects."""

    name: str
    paths: list[Path]
    vectors: Vectors
    pairs: list[set[Asked]]

    @property
    def sample(self) -> Vectors:
        return self.vectors[:: -(-len(self.vectors) // USUAL_PHOTOS)]

    def truth(self, attribute: str | None, thing: str) -> np.ndarray:
        """1 or 0, and -1 where the thing's attribute is not known."""
        words = [{word for word, its in pairs if its == thing} for pairs in self.pairs]
        return np.array(
            [bool(its) if not attribute else 1 if attribute in its else -(None in its) for its in words], int
        )

    def queries(self, least: int = LEAST_PHOTOS) -> dict[str, list[Asked]]:
        pairs = sorted({pair for pairs in self.pairs for pair in pairs if pair[0]})
        kinds = {"objects": [(None, thing) for thing in objects_of(self.name)], "pairs": pairs}
        found = {k: [one for one in v if (self.truth(*one) == 1).sum() >= least] for k, v in kinds.items()}
        others = [word for word in objects_of("coco") if self.name == "coco" or word not in UNLABELLED]
        absent = [(None, word) for word in others + NOT_IN_COCO if not self.truth(None, word).any()]
        return found | {"absent": absent}


class Rows(NamedTuple):
    terms: dict[str, np.ndarray]
    truth: np.ndarray
    counts: np.ndarray


def halves(folder: Path, name: str) -> tuple[Photos, Photos]:
    """Those to fit on, and those to report on."""
    if not is_collection(folder):
        words = Vocabulary(attributes_of(name) or ["plain"], objects_of(name)) if name in SCENES else None
        count = FITTED[name][0] + REPORTED_SCENES if name in SCENES else SAMPLED_PHOTOS
        Collection.open(folder).update([path for path, _ in all_photos(name)[:count]], vocabulary=words)
    with Store(folder).reading() as database:
        ids, embeddings = read_embeddings(database)
    vectors = dict(zip((Path(its_id).resolve() for its_id in ids), embeddings.vectors, strict=True))
    stored = [(path.resolve(), labels) for path, labels in all_photos(name) if path.resolve() in vectors]

    def photos(some: list) -> Photos:
        pairs = [{(next(iter(one.attributes.values()), None), one.object) for one in labels} for _, labels in some]
        return Photos(name, [path for path, _ in some], np.stack([vectors[path] for path, _ in some]), pairs)

    return photos(stored[: FITTED[name][0]]), photos(stored[FITTED[name][0] :])


def attributes_of(name: str) -> list[str]:
    return sorted({word for _, labels in all_photos(name) for one in labels for word in one.attributes.values()})


def rows_of(model: Model, matcher: Matcher, photos: Photos) -> Iterator[tuple[str, Rows]]:
    """Each query counts about the same, however many photos fit it."""
    rivals, queries = matcher.rivals(), photos.queries(least=1)

    def rows(evidence: Evidence, vectors: Vectors, truth: np.ndarray, count: float) -> Rows:
        terms = {name: np.broadcast_to(term, len(truth)) for name, term in evidence(vectors).items()}
        return Rows(terms, truth, np.where(truth, TRUE_WEIGHT, 1) * count * FITTED[photos.name][1])

    usual = np.mean([photos.truth(*asked).sum() for asked in queries["objects"]])
    share = 1 / len(queries["objects"])
    for asked in queries["objects"] + queries["absent"]:
        truth, [vector] = photos.truth(*asked), model.embed_texts([asked[1]])
        evidence, weight = rivals.of_subject(vector, photos.sample), 1 if truth.any() else ABSENT_WEIGHT
        yield "subject", rows(evidence, photos.vectors, truth, share / max(truth.sum(), usual / 2) * weight)
        if truth.any():
            own = photos.vectors[truth == 1]
            yield (
                "subject",
                rows(rivals.of_subject(vector, own), own, np.ones(len(own)), NARROW_WEIGHT * share / len(own)),
            )
    for attribute, thing in queries["pairs"]:
        truth = photos.truth(attribute, thing)
        judged = (photos.truth(None, thing) == 1) & (truth >= 0)
        count = 1 / len(queries["pairs"]) / (truth == 1).sum()
        has_family, evidence = rivals.of_attribute(attribute, rivals.nearest(model.embed_texts([thing])[0]))
        found = rows(evidence, photos.vectors[judged], truth[judged], count)
        if has_family:
            yield "attribute", found
        yield "lone attribute", found._replace(terms={"lead": found.terms["shift" if has_family else "lead"]})
    for row, truth in like_queries(photos):
        others = np.delete(photos.vectors, row, axis=0)
        yield "like", rows(of_likeness(photos.vectors[row]), others, truth, 1 / LIKE_QUERIES / truth.sum())


def like_queries(photos: Photos) -> Iterator[tuple[int, np.ndarray]]:
    """A photo, and which of the others have its object."""
    for row in range(0 if photos.name in SCENES else LIKE_QUERIES):
        [(_, thing)] = photos.pairs[row]
        if (truth := np.delete(photos.truth(None, thing), row)).any():
            yield row, truth


def regression(rows: list[Rows]) -> dict[str, float]:
    """By Newton's method, in short steps."""
    names = list(rows[0].terms)
    terms = np.concatenate([np.stack([one.terms[name] for name in names], axis=1) for one in rows]).astype(float)
    truth, counts = np.concatenate([one.truth for one in rows]), np.concatenate([one.counts for one in rows])
    centre, scale = terms.mean(axis=0), terms.std(axis=0)
    terms = np.column_stack([(terms - centre) / scale, np.ones(len(terms))])
    weights = np.zeros(len(names) + 1)
    for _ in range(20):
        chances = logistic(terms @ weights)
        curvature = (terms.T * (counts * chances * (1 - chances))) @ terms + RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, terms.T @ (counts * (truth - chances)) - RIDGE * weights)
        weights += step / max(np.abs(step).max() / 2, 1)
    slopes = weights[:-1] / scale
    values = np.round([*slopes, weights[-1] - slopes @ centre], 3).tolist()
    return dict(zip([*names, "constant"], values, strict=True))


def fit(rows: dict[str, list[tuple[str, Rows]]], left_out: str | None = None) -> Weights:
    kinds = defaultdict(list)
    for name in sorted(rows.keys() - {left_out}):
        for kind, some in rows[name]:
            kinds[kind].append(some)
    return {kind: regression(some) for kind, some in sorted(kinds.items())}


def mean_f1(found: np.ndarray, truth: np.ndarray) -> float:
    found, is_true = found & (truth >= 0), truth == 1
    return 100 * float(np.mean(2 * (found & is_true).sum(axis=1) / (found.sum(axis=1) + is_true.sum(axis=1))))


def figures(matches: np.ndarray, scores: np.ndarray, truth: np.ndarray) -> str:
    """Each is [queries, photos]. Most photos plainly do not match, so the error is also given for the ten best."""
    found = matches >= LEAST_MATCH
    if not (truth == 1).any():
        return f"nothing for {(~found.any(axis=1)).sum()} of {len(truth)}"
    hindsight = max(mean_f1(scores >= least, truth) for least in np.quantile(scores[truth == 1], np.arange(100) / 100))
    is_leading = (-scores).argsort(axis=1).argsort(axis=1) < 10
    errors = [calibration_error(matches[some], truth[some] == 1) for some in (truth >= 0, is_leading & (truth >= 0))]
    return (
        f"{len(truth)} queries, F1 {mean_f1(found, truth):.1f}, hindsight {hindsight:.1f}, "
        f"calibration error {errors[0]:.3f}, in the first ten {errors[1]:.3f}"
    )


def report_photos(model: Model, photos: Photos, matchers: dict[str, Matcher]) -> None:
    for kind, queries in photos.queries().items():
        if not queries:
            continue
        truth = np.array([photos.truth(*asked) for asked in queries])
        vectors = [
            model.scorer.lone_vector(Vocabulary([word], [thing])) if word else model.embed_texts([thing])[0]
            for word, thing in queries
        ]
        scores = unit(np.array(vectors)) @ photos.vectors.T
        for title, matcher in matchers.items():
            chances = [matcher.match(photos.sample, thing=o, attributes=[a] if a else []) for a, o in queries]
            matches = np.array([chance(photos.vectors) for chance in chances])
            print(f"{photos.name}, {title}, {kind}: {figures(matches, scores, truth)}", flush=True)
    if likes := list(like_queries(photos)):
        matcher, truth = matchers["whole photos"], np.array([np.insert(truth, row, -1) for row, truth in likes])
        vectors = photos.vectors[[row for row, _ in likes]]
        matches = np.array([matcher.match(photos.sample, like=vector)(photos.vectors) for vector in vectors])
        print(f"{photos.name}, like: {figures(matches, vectors @ photos.vectors.T, truth)}")


def report_things(collection: Collection, photos: Photos) -> None:
    """Only an object that the collection was indexed for is searched among things."""
    rows = {str(path): row for row, path in enumerate(photos.paths)}
    for kind, queries in photos.queries().items():
        queries = [asked for asked in queries if asked[1] in objects_of(photos.name)]
        matches, scores = np.zeros((2, len(queries), len(rows)))
        for place, (attribute, thing) in enumerate(queries):
            for hit in collection.search(attribute=attribute, object=thing, top_k=MAX_TOP_K):
                if (row := rows.get(hit.image)) is not None:
                    matches[place, row], scores[place, row] = hit.match, hit.score
        if queries:
            truth = np.array([photos.truth(*asked) for asked in queries])
            print(f"{photos.name}, things, {kind}: {figures(matches, scores, truth)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search_match", description=__doc__)
    parser.add_argument("collections", type=Path)
    parser.add_argument("--write", action="store_true", help=f"store the weights in {WEIGHTS_FILE.name}")
    options = parser.parse_args()
    model = Model.load(DEFAULT_MODEL)
    sets = {name: halves(options.collections / name, name) for name in FITTED}
    rows = {name: list(rows_of(model, Matcher(model), fitting)) for name, (fitting, _) in sets.items()}
    weights = fit(rows)
    print(json.dumps(weights))
    if options.write:
        write_atomically(WEIGHTS_FILE, json.dumps(weights, indent=2) + "\n")
    for name, (_, photos) in sets.items():
        print(f"{name}: {len(photos.paths)} photos")
        matchers = {"whole photos": Matcher(model, weights), "left out": Matcher(model, fit(rows, name))}
        report_photos(model, photos, matchers)
        if name in SCENES:
            report_things(Collection.open(options.collections / name), photos)


if __name__ == "__main__":
    main()
