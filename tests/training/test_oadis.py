"""OADis's loss against its equations, written out photo by photo."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from tests import toy


def cross_entropy(vector, classes, target):
    return -(cosine_similarity(vector[None], classes) / 0.05).log_softmax(dim=0)[target]


def affinity(anchor, partner):
    sharp = 10 * cosine_similarity(anchor[:, None], partner[None], dim=2)
    common = sum(sharp[:, j].softmax(dim=0) for j in range(49)) / 49 @ anchor
    of_partner = sum(sharp[i].softmax(dim=0) for i in range(49)) / 49 @ partner
    different = sum((-sharp[i]).softmax(dim=0) for i in range(49)) / 49 @ partner
    return common, of_partner, different


@torch.no_grad()
def test_the_loss_equals_the_printed_equations(toy_photos, tiny_settings):
    weights = ["model.word_weight=0.3", "model.reconstruction_weight=0.2", "model.seen_weight=0.7"]
    method = toy.new_run(toy_photos, [*tiny_settings, "method=oadis", "model.hidden=32", *weights]).method.eval()
    task, attribute_head, object_head = method.task, method.attributes.head, method.objects.head
    # An anchor, its partner with the same attribute, and its partner with the same object.
    triplets = [
        [("green", "stone"), ("green", "coal"), ("red", "stone")],
        [("red", "coal"), ("red", "stone"), ("green", "coal")],
        [("green", "stone"), ("green", "snow"), ("red", "stone")],  # Its other words make an unseen pair.
    ]
    features = torch.randn(3, len(triplets), 49, 32)
    pairs = method.embed_pair(task.texts.pairs(task.pairs))
    attributes = method.attributes.embed_word(task.texts.words(task.attributes))
    objects = method.objects.embed_word(task.texts.words(task.objects))

    losses, seen_losses = [], []
    for number, ((attribute, thing), (_, other_thing), (other_attribute, _)) in enumerate(triplets):
        anchor, same_attribute, same_object = (method.embed_cell(cells) for cells in features[:, number])
        *show_attribute, shows_other_thing = affinity(anchor, same_attribute)
        *show_thing, shows_other_attribute = affinity(anchor, same_object)
        label = task.pairs.index((attribute, thing))
        of_words = [
            cross_entropy(attribute_head(u), attributes, task.attributes.index(attribute)) for u in show_attribute
        ]
        of_words += [cross_entropy(object_head(u), objects, task.objects.index(thing)) for u in show_thing]
        rebuilt = method.compose(torch.cat([attribute_head(show_attribute[1]), object_head(show_thing[1])]))
        of_pair = cross_entropy(method.embed_image(anchor.mean(dim=0)), pairs, label)
        losses.append(of_pair + 0.3 * sum(of_words) / 2 + 0.2 * cross_entropy(rebuilt, pairs, label))
        if (other_attribute, other_thing) in task.pairs:
            other = method.compose(torch.cat([attribute_head(shows_other_attribute), object_head(shows_other_thing)]))
            seen_losses.append(cross_entropy(other, pairs, task.pairs.index((other_attribute, other_thing))))

    labels = torch.tensor([task.pairs.index(triplet[role]) for role in range(3) for triplet in triplets])
    expected = sum(losses) / 3 + 0.7 * sum(seen_losses) / 2
    assert method(features.flatten(0, 1), labels).item() == pytest.approx(expected.item(), rel=1e-5)
