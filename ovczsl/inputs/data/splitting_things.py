"""Splitting a table of things. A photo has several pairs there, and goes to one side with all of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.coco_files import coco_files
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.scenes import EDGES, Label, Scenes, photo_folder, read_phases, words_by_group
from ovczsl.inputs.data.split_folder import write_table
from ovczsl.inputs.data.splitting import STANDARD_EVALUATED_PHOTOS, UNSEEN_PAIRS, UNSEEN_WORDS, may_be_unseen, shuffled
from ovczsl.inputs.images.duplicates import find_duplicates, sketches_of
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.progress import log

# In per cent of the photos. A pair takes whole photos with it, so a fifth of the pairs could take nearly all.
_MOST_FOR_PAIRS = 20
_MOST_FOR_WORDS = 20


def split_things(
    source: Path, group_columns: Iterable[str] | None, folder: Path, kind: str, seed: int, skip_bad_images: bool
) -> tuple[Dataset, list[list[Path]]]:
    """Writes the split. Returns it with a photo listed once for each of its pairs, and the near-duplicates."""
    if coco_files(source):
        raise DatasetError(f"{source} is a COCO data set, and split takes tables. Give each part its own COCO file.")
    given = read_phases(source, group_columns)
    scenes: Scenes = defaultdict(list)
    for part in given.values():
        for path, labels in part.items():
            scenes[path] += labels
    sketches = sketches_of(sorted(scenes))
    root = photo_folder(source)
    review(Dataset(root, [Photo(path, ("", "")) for path in scenes]), scenes.keys() - sketches.keys(), skip_bad_images)
    duplicates = find_duplicates(sketches)
    alone = sketches.keys() - {path for group in duplicates for path in group}
    families = sorted([*map(sorted, duplicates), *([path] for path in alone)])
    shown = [_shown_by(label for path in family for label in scenes[path]) for family in families]
    if kind != "conventional":
        phases = _Dealer(shown, list(map(len, families)), seed).deal(kind == "open-vocabulary")
    elif "train" in given:
        seen = _shown_by(label for labels in given["train"].values() for label in labels)
        phases = ["train" if one <= seen else "test" for one in shown]
    else:
        raise DatasetError(f"{source} has no seen and unseen pairs yet. Split it without --conventional first.")
    if not {"train", "test"} <= set(phases):
        raise DatasetError(f"{len(sketches)} photos are too few to split, or too alike. Add more photos.")
    phase_of = {path: phase for family, phase in zip(families, phases, strict=True) for path in family}
    _write(folder, root, {path: scenes[path] for path in sorted(phase_of)}, phase_of, kind, seed)
    photos = [Photo(path, pair, phase_of[path]) for path in phase_of for pair in _shown_by(scenes[path]) if all(pair)]
    made = Dataset.from_photos(root, photos)
    if not made.listed:
        raise DatasetError(f"{source} has no attributes. Label some, or name their columns with --group-columns.")
    if made.listed["test"] <= made.listed["train"]:
        log.warning("The test set has no unseen pair, as each pair is in too many photos or is the last of a word")
    return made, duplicates


def _shown_by(labels: Iterable[Label]) -> set[Pair]:
    """The pairs, and each word as a pair whose other side is empty."""
    shown = set()
    for label in labels:
        shown.add(("", label.object))
        shown.update((word, thing) for word in label.attributes.values() for thing in (label.object, ""))
    return shown


class _Dealer:
    """Every family of near-duplicates starts in training, and some are moved out."""

    def __init__(self, shown: list[set[Pair]], sizes: list[int], seed: int) -> None:
        self._shown = shown
        self._sizes = sizes
        self._random = np.random.default_rng(seed)
        self._phases = ["train"] * len(shown)
        self._dealt = {"test": 0, "val": 0}
        # The families in training that show each pair and word.
        self._training: dict[Pair, set[int]] = defaultdict(set)
        for family, keys in enumerate(shown):
            for key in keys:
                self._training[key].add(family)

    def deal(self, open_vocabulary: bool) -> list[str]:
        for side in (0, 1) if open_vocabulary else ():
            words = {key[side] for key in self._training if not key[1 - side]}
            free = [("", word) if side else (word, "") for word in may_be_unseen(words)]
            self._hold_out(free, round(len(words) * UNSEEN_WORDS / 100), _MOST_FOR_WORDS)
        pairs = [key for key, families in self._training.items() if all(key) and families]
        self._hold_out(pairs, max(round(len(pairs) * UNSEEN_PAIRS / 100), 2), _MOST_FOR_PAIRS)
        self._dealt = dict.fromkeys(self._dealt, 0)
        left = [family for family, phase in enumerate(self._phases) if phase == "train"]
        wanted = self._photos_in(left) * STANDARD_EVALUATED_PHOTOS // 100
        for family in shuffled(left, self._random):
            if sum(self._dealt.values()) + self._sizes[family] <= wanted and not self._lost_with({family}):
                self._move({family})
        return self._phases

    def _hold_out(self, keys: list[Pair], count: int, most_photos: int) -> None:
        """Each one takes all its photos to one side, unless they are too many or the last of another word."""
        room = sum(self._sizes) * most_photos // 100
        for key in shuffled(keys, self._random):
            families = set(self._training[key])
            size = self._photos_in(families)
            if count > 0 and 0 < size <= room and all(map(all, self._lost_with(families) - {key})):
                count -= len(self._lost_with(families).intersection(keys))
                room -= size
                self._move(families)

    def _lost_with(self, families: set[int]) -> set[Pair]:
        counts = Counter(key for family in families for key in self._shown[family])
        return {key for key, count in counts.items() if count == len(self._training[key])}

    def _move(self, families: set[int]) -> None:
        phase = min(self._dealt, key=self._dealt.__getitem__)
        self._dealt[phase] += self._photos_in(families)
        for family in families:
            self._phases[family] = phase
            for key in self._shown[family]:
                self._training[key].remove(family)

    def _photos_in(self, families: Iterable[int]) -> int:
        return sum(self._sizes[family] for family in families)


def _write(folder: Path, root: Path, scenes: Scenes, phase_of: dict[Path, str], kind: str, seed: int) -> None:
    labels = [label for things in scenes.values() for label in things]
    groups = list(words_by_group(labels))
    edges = EDGES if any(label.box for label in labels) else ()
    no_box = [""] * len(edges)
    rows = [
        (path, [thing, *(attributes.get(name, "") for name in groups), *(box or no_box), phase_of[path]])
        for path, things in scenes.items()
        for attributes, thing, box in things or [Label({}, "")]
    ]
    write_table(folder, root, ["image", "object", *groups, *edges, "split"], rows, kind, seed, groups)
