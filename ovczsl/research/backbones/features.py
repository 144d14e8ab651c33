"""A photo's features for training: from a memory-mapped cache, or from the backbone with fresh augmentation."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.inputs.images.batches import decoded_batches, raise_if_error
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.progress import track
from ovczsl.research.backbones.feature_table import FeatureTable, Rows
from ovczsl.research.backbones.resnet import ResNet, view_of
from ovczsl.research.hardware import Hardware

_CPU_BATCH, _GPU_BATCH = 16, 256
_READ_AT_ONCE = 256
# Of a GPU's free memory, the most that one set of features may take.
_CARD_SHARE = 0.25


class Features(Protocol):
    def __len__(self) -> int: ...

    def batches(self, wanted: Sequence[Tensor]) -> Iterator[Tensor]:
        """The features of each batch of photo numbers. Random choices follow torch's generator."""
        ...


def in_order(features: Features) -> Iterator[Tensor]:
    return features.batches(torch.arange(len(features)).split(_READ_AT_ONCE))


@dataclass(frozen=True)
class SomeFeatures:
    whole: Features
    photos: Tensor

    def __len__(self) -> int:
        return len(self.photos)

    def batches(self, wanted: Sequence[Tensor]) -> Iterator[Tensor]:
        return self.whole.batches([self.photos[some] for some in wanted])


@dataclass(frozen=True)
class StoredFeatures:
    """Each of the `views` has one row per photo. A visit takes one of them at random."""

    views: Sequence[Rows | NDArray[Any]]
    device: torch.device

    def __len__(self) -> int:
        return len(self.views[0])

    def batches(self, wanted: Sequence[Tensor]) -> Iterator[Tensor]:
        for photos in wanted:
            chosen = torch.randint(len(self.views), photos.shape) if len(self.views) > 1 else torch.zeros_like(photos)
            if self._on_card is not None:
                rows = self._on_card[tuple(torch.stack([chosen, photos]).to(self.device, non_blocking=True))]
            else:
                rows = self._read(photos.numpy(), chosen.numpy()).to(self.device)
            yield rows.float()

    def _read(self, photos: NDArray[Any], chosen: NDArray[Any]) -> Tensor:
        rows = self.views[0][photos]
        for number, view in enumerate(self.views[1:], start=1):
            rows[chosen == number] = view[photos[chosen == number]]
        return torch.from_numpy(rows)

    @cached_property
    def _on_card(self) -> Tensor | None:
        """[views, photos, ...], if they fit, so that no step waits for its batch to reach the GPU."""
        if self.device.type != "cuda" or not len(self):
            return None
        first = torch.from_numpy(self.views[0][np.arange(1)])[0]
        if len(self.views) * len(self) * first.nbytes > _CARD_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            return None
        held = first.new_empty((len(self.views), len(self), *first.shape), device=self.device)
        for number, view in enumerate(self.views):
            for start in range(0, len(self), _READ_AT_ONCE):
                some = np.arange(start, min(start + _READ_AT_ONCE, len(self)))
                held[number, start : start + len(some)] = torch.from_numpy(view[some])
        return held

    def pooled(self) -> "StoredFeatures":
        """Each map's mean, held in memory."""
        means = [
            [cells.mean(dim=1).cpu() for cells in in_order(StoredFeatures([view], self.device))] for view in self.views
        ]
        return StoredFeatures([torch.cat(parts).numpy() for parts in means], self.device)


@dataclass(frozen=True)
class LiveFeatures:
    backbone: ResNet
    paths: list[Path]
    hardware: Hardware
    pool: bool

    def __len__(self) -> int:
        return len(self.paths)

    def batches(self, wanted: Sequence[Tensor]) -> Iterator[Tensor]:
        views = [[(self.paths[n], int(torch.randint(2**62, ()))) for n in photos.tolist()] for photos in wanted]
        for cells in _encode(self.backbone, views, self.hardware):
            yield cells.mean(dim=1) if self.pool else cells


def cached_cells(backbone: ResNet, photos: list[HashedPhoto], views: int, hardware: Hardware) -> StoredFeatures:
    """View 0 is the centre crop, and the others are fixed random ones."""
    return StoredFeatures([_cached_view(backbone, photos, view, hardware) for view in range(views)], hardware.device)


def _cached_view(backbone: ResNet, photos: list[HashedPhoto], view: int, hardware: Hardware) -> Rows:
    table = FeatureTable((backbone.digest, hardware.bf16, DECODER_VERSION, view))
    new = list({digest: path for path, digest in photos if digest not in table}.items())
    batches = [new[start : start + _READ_AT_ONCE] for start in range(0, len(new), _READ_AT_ONCE)]
    views = [[(path, zlib.crc32(f"{view} {key}".encode()) if view else None) for key, path in b] for b in batches]
    encoded = track(_encode(backbone, views, hardware), "Caching features", len(batches), "batch")
    for batch, cells in zip(batches, encoded, strict=True):
        table.append([digest for digest, _ in batch], cells.half().cpu().numpy())
    return table.rows([digest for _, digest in photos])


def _encode(
    backbone: ResNet, views: Sequence[Sequence[tuple[Path, int | None]]], hardware: Hardware
) -> Iterable[Tensor]:
    size = _GPU_BATCH if hardware.device.type == "cuda" else _CPU_BATCH
    # Threads, because processes would pass each batch through shared memory, of which a container has little.
    every = chain.from_iterable(views)
    decoded = (
        view for batch in decoded_batches(every, lambda view: view_of(*view), size, ahead=2) for _, view in batch
    )
    for batch in views:
        pixels = torch.stack(list(map(raise_if_error, islice(decoded, len(batch)))))
        network = backbone.network.to(hardware.device)
        with torch.no_grad(), hardware.autocast():
            cells = torch.cat([network(part) for part in pixels.to(hardware.device).split(size)])
        yield cells.float()
