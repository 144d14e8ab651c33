"""The one training loop. An epoch depends only on the checkpoint before it, so a resumed run ends the same."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn

from ovczsl.errors import OvczslError
from ovczsl.progress import log, track
from ovczsl.research.backbones.features import Features
from ovczsl.research.hardware import Hardware
from ovczsl.research.loop.averaging import WeightMean
from ovczsl.research.loop.checkpoints import Epoch, RunCheckpoint
from ovczsl.research.loop.validation import Validation
from ovczsl.research.methods.base import Method, OwnEpochs
from ovczsl.runs.recipe import OptimiserSettings

# Short epochs share one write of the checkpoint.
_SAVE_SECONDS = 5


def rate_after(history: Sequence[Epoch], settings: OptimiserSettings) -> float:
    cuts = sum(len(history) >= milestone for milestone in settings.milestones)
    best = -math.inf
    waited = 0
    patience = settings.patience
    for figure in (epoch.validation for epoch in history if settings.patience and epoch.validation is not None):
        waited = 0 if figure > best else waited + 1
        best = max(best, figure)
        if waited >= patience:
            cuts += 1
            waited = 0
            patience += 1
    return settings.rate * settings.factor**cuts


@dataclass
class Trainer:
    method: Method
    features: Features
    validation: Validation | None
    hardware: Hardware

    def fit(self, checkpoint: RunCheckpoint, path: Path) -> None:
        """Go on from the checkpoint to its recipe's last epoch, and leave the best weights in the method."""
        accelerator = self.hardware.accelerator
        recipe = checkpoint.recipe
        optimiser = self._restore(checkpoint)
        module = accelerator.prepare_model(self.objective())
        saved_at = -math.inf
        for finished in range(len(checkpoint.history), recipe.epochs):
            start = time.perf_counter()
            rate = rate_after(checkpoint.history, recipe.optimiser)
            for group in optimiser.param_groups:
                group["lr"] = rate * group["factor"]
            mean = WeightMean(self.method)
            with optimiser.register_step_post_hook(mean.add) if recipe.optimiser.average else nullcontext():
                loss = self.run_epoch(module, optimiser, finished)
            with mean.in_place():
                checkpoint.history.append(Epoch(loss, self.validate(), rate, time.perf_counter() - start))
                if checkpoint.best_epoch == finished + 1:
                    checkpoint.best = _copied(self.method.state_dict())
            if accelerator.is_main_process:
                self._report(checkpoint)
                if time.perf_counter() - saved_at > _SAVE_SECONDS or finished + 1 == recipe.epochs:
                    self._save(checkpoint, optimiser, path)
                    saved_at = time.perf_counter()
        self.method.load_state_dict(checkpoint.best)

    def run_epoch(self, module: nn.Module, optimiser: torch.optim.Optimizer, finished: int) -> float:
        """`module` is the objective, or its wrapper for several processes."""
        batches = self.start_epoch(finished)
        module.train()
        if isinstance(self.method, OwnEpochs):
            mean = self.method.run_epoch(lambda photos: next(self.features.batches([photos])), optimiser, finished)
        else:
            mean = self._descend(module, optimiser, batches, finished)
        if not math.isfinite(mean) or not all(weight.isfinite().all() for weight in module.parameters()):
            raise OvczslError(
                f"The loss turned NaN or infinite in epoch {finished + 1}. "
                'Train into a new folder with a lower optimiser.rate, or with precision = "fp32".'
            )
        return mean

    def _descend(
        self, module: nn.Module, optimiser: torch.optim.Optimizer, batches: list[Tensor], finished: int
    ) -> float:
        accelerator = self.hardware.accelerator
        total = torch.zeros((), device=self.hardware.device)
        for step in track(self.steps(batches), f"Epoch {finished + 1}", len(batches), "batch"):
            with self.hardware.autocast():
                loss = module(*step)
            optimiser.zero_grad()
            accelerator.backward(loss)
            optimiser.step()
            total += loss.detach()
        return float(accelerator.reduce(total, "mean")) / len(batches)

    def objective(self) -> nn.Module:
        """Turns a step into its loss."""
        return self.method

    def steps(self, batches: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        for photos, features in zip(batches, self.features.batches(batches), strict=True):
            yield features, self.method.task.labels[photos].to(self.hardware.device, non_blocking=True)

    def start_epoch(self, finished: int) -> list[Tensor]:
        """This process's share of each batch. Batches are of even size, so that the last one is not tiny."""
        recipe = self.method.task.recipe
        accelerator = self.hardware.accelerator
        order = torch.from_numpy(np.random.default_rng([recipe.seed, finished]).permutation(len(self.features)))
        random = np.random.default_rng([recipe.seed, finished, accelerator.process_index, 1])
        torch.manual_seed(int(random.integers(2**62)))
        self.method.start_epoch(finished)
        return [
            self.method.photos_needed(batch[accelerator.process_index % len(batch) :: accelerator.num_processes])
            for batch in order.tensor_split(math.ceil(len(order) / recipe.batch_size))
        ]

    def validate(self) -> float | None:
        is_main = self.hardware.accelerator.is_main_process
        figures = [self.validation.figure(self.method) if self.validation and is_main else None]
        broadcast_object_list(figures)
        return figures[0]

    def _restore(self, checkpoint: RunCheckpoint) -> torch.optim.Optimizer:
        settings = checkpoint.recipe.optimiser
        optimiser = torch.optim.Adam(_grouped_by_rate(self.method), weight_decay=settings.weight_decay, fused=True)
        if not checkpoint.history:
            checkpoint.at_start = self.validate()
            checkpoint.best = _copied(self.method.state_dict())
            return optimiser
        self.method.load_state_dict(checkpoint.last)
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in checkpoint.optimiser.items():
            number, _, name = key.partition("/")
            state.setdefault(int(number), {})[name] = value
        optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})
        return optimiser

    def _save(self, checkpoint: RunCheckpoint, optimiser: torch.optim.Optimizer, path: Path) -> None:
        state = optimiser.state_dict()["state"]
        checkpoint.optimiser = {f"{number}/{name}": value for number in state for name, value in state[number].items()}
        checkpoint.last = self.method.state_dict()
        checkpoint.save(path)

    def _report(self, checkpoint: RunCheckpoint) -> None:
        epoch = checkpoint.history[-1]
        number = len(checkpoint.history)
        figure = ""
        if self.validation:
            figure = f", validation {self.validation.measure} {100 * (epoch.validation or 0):.2f}"
        log.info(f"Epoch {number}/{checkpoint.recipe.epochs}: loss {epoch.loss:.4f}{figure}, {epoch.seconds:.1f} s")


def _grouped_by_rate(method: Method) -> list[dict[str, Any]]:
    factors = method.rate_factors()
    groups: dict[float, list[nn.Parameter]] = {}
    for weight in method.parameters():
        groups.setdefault(factors.get(weight, 1.0), []).append(weight)
    return [{"params": weights, "factor": factor} for factor, weights in groups.items()]


def _copied(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}
