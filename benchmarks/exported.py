"""Train as training_results.py does, export, and compare the folder with the torch model on the val photos.

    python benchmarks/exported.py DATASET RECIPE OUT ["key=value key=value"]

For EpiCA it also times the scorer against the literal equations, and measures the shortlist's recall.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from common import median_seconds, print_machine
from training_results import trained

import ovczsl
from ovczsl.arrays import largest
from ovczsl.model.model import Model
from ovczsl.research.nel.neighbours import BUILT_IN_WORDS
from ovczsl.research.run import Run

sys.path.append(str(Path(__file__).parents[1]))
from tests.literal_epica import literal_concepts, literal_scores
from tests.toy import folder_and_torch_scores

PHOTOS = 40


def words_for(run: Run, attributes: int, objects: int) -> ovczsl.Vocabulary:
    """The training words, filled up from the neighbours' word list."""
    more, task = ovczsl.Vocabulary.load(BUILT_IN_WORDS), run.method.task
    every = ovczsl.Vocabulary([*task.attributes, *more.attributes], [*task.objects, *more.objects])
    return ovczsl.Vocabulary(every.attributes[:attributes], every.objects[:objects])


@torch.no_grad()
def time_the_scorer(run: Run, model: Model, images: np.ndarray) -> None:
    words, method = words_for(run, 18, 109), run.method
    rows, concepts = model.scorer.pair_vectors(words)[0], literal_concepts(method, method.texts_of(list(words)))
    rivals = {
        "ours": lambda image: model.scorer.compare(image[None], rows)[0],
        "literal": lambda image: literal_scores(method, torch.from_numpy(image).view(49, -1), concepts)[0].numpy(),
    }
    seconds = median_seconds(rivals, images)
    gaps = np.abs([rivals["ours"](image) - rivals["literal"](image) for image in images])
    print(
        f"{len(words):,} pairs: {1000 * seconds['ours']:.1f} ms against {1000 * seconds['literal']:.1f} ms for the "
        f"literal equations, {seconds['literal'] / seconds['ours']:.1f}x; "
        f"scores differ by {np.median(gaps):.1e} at the median and {gaps.max():.1e} at most"
    )


def measure_the_shortlist(run: Run, model: Model, images: np.ndarray) -> None:
    words = words_for(run, 125, 200)
    tables = (model.scorer.score_table(words, all_pairs).score(images) for all_pairs in (False, True))
    best = [[set(largest(row, 5)) for row in rows] for rows in zip(*tables, strict=True)]
    print(f"{len(words):,} pairs: the shortlist's recall@5 is {np.mean([len(a & b) / 5 for a, b in best]):.3f}")


def main(source: str, recipe_file: str, out: str, variation: str = "") -> None:
    print_machine()
    run, _ = trained(Path(source), Path(recipe_file), variation.split())
    if not Path(out).exists():
        Path(out).mkdir()
        run.export(Path(out))
    print(f"Scores differ by at most {np.abs(np.subtract(*folder_and_torch_scores(run, out, PHOTOS))).max():.1e}")
    evaluation = ovczsl.evaluate(source, out, phase="val")
    print(f"Val AUC: folder {100 * evaluation.auc:.2f}, torch {100 * run.trainer.validation.figure(run.method):.2f}")
    if (model := Model.load(out)).folder.manifest.cross_scorer:
        images = model.images.embed([model.images.pixels(path) for path, _ in run.photos.hashed("val")[:PHOTOS]])
        time_the_scorer(run, model, images)
        measure_the_shortlist(run, model, images)


if __name__ == "__main__":
    main(*sys.argv[1:])
