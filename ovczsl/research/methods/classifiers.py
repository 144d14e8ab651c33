"""Linear classifiers without an intercept, which several comparison methods start from."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, relu

_ITERATIONS = 200


def fit_svms(features: Tensor, labels: Tensor, classes: int, c: float) -> Tensor:
    """[classes, width]: each class against the rest, by the squared hinge, with the two sides weighted equally."""
    is_member = one_hot(labels, classes).bool()
    members = is_member.sum(dim=0)
    costs = len(labels) / (2 * torch.where(is_member, members, len(labels) - members))
    signs = 2.0 * is_member - 1
    return _minimise(features, classes, c, lambda scores: (costs * relu(1 - signs * scores).square()).sum())


def fit_softmax(features: Tensor, labels: Tensor, classes: int, c: float) -> Tensor:
    """[classes, width]: a softmax regression."""
    return _minimise(features, classes, c, lambda scores: cross_entropy(scores, labels, reduction="sum"))


@torch.enable_grad()
def _minimise(features: Tensor, classes: int, c: float, loss_of: Callable[[Tensor], Tensor]) -> Tensor:
    """The w with the least |w|² / 2 + c * loss, by L-BFGS."""
    # Features are far from white, and in this basis the same minimum takes far fewer steps.
    spectrum, axes = torch.linalg.eigh(features.double().T @ features.double())
    shrink = (1 + c * spectrum.clamp(min=0)).rsqrt().float()
    basis = axes.float() * shrink
    white = features @ basis
    turned = features.new_zeros(classes, len(basis), requires_grad=True)
    optimiser = torch.optim.LBFGS([turned], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        total: Tensor = (turned * shrink).square().sum() / 2 + c * loss_of(white @ turned.T)
        torch.autograd.backward(total)
        return total

    optimiser.step(objective)
    weights: Tensor = turned.detach() @ basis.T
    return weights
