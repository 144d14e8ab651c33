"""How likely an unseen combination of seen words is to exist at all (Mancini et al. 2021)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def feasibility(attributes: Tensor, objects: Tensor, seen: Tensor) -> Tensor:
    """[attributes, objects], from -1 to 1. `seen` holds the word positions of the training pairs.

    It is the mean of the object's best cosine with an object seen with the attribute, and of the reverse.
    """
    seen_attributes, seen_objects = seen.unbind(dim=1)
    by_object = _nearest_partner(objects, seen_objects, seen_attributes, len(attributes))
    by_attribute = _nearest_partner(attributes, seen_attributes, seen_objects, len(objects))
    return (by_object + by_attribute.T) / 2


def _nearest_partner(vectors: Tensor, words: Tensor, partners: Tensor, partner_count: int) -> Tensor:
    """[partners, words]: each word's best cosine with another word that was seen with that partner."""
    cosines = (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(-1)
    best = torch.full((partner_count, len(vectors)), -1.0)
    return best.scatter_reduce_(0, partners[:, None].expand(-1, len(vectors)), cosines[words], "amax")
