import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ovczsl import Vocabulary
from ovczsl.arrays import largest
from ovczsl.embeddings.composition import Composition
from ovczsl.inputs.vocabulary.numbering import PairNumbering
from ovczsl.inputs.vocabulary.vocabulary import numbering_of
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.vector_index import VectorIndex
from ovczsl.scoring.search import FactorisedSearch, ListedSearch


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 9), st.integers(1, 90), st.sampled_from([0, 0.2, 0.9]))
def test_both_searches_equal_brute_force(seed, attributes, objects, top_k, share_excluded):
    random = np.random.default_rng(seed)
    carriers, carrier_of_object = np.unique(random.integers(3, size=objects), return_inverse=True)
    object_logits, shifts = 30 * random.normal(size=objects), 30 * random.normal(size=(len(carriers), attributes))
    excluded = random.random((attributes, objects)) < share_excluded
    excluded[0, 0] = False
    table = np.array(
        [[object_logits[o] + shifts[carrier_of_object[o], a] for o in range(objects)] for a in range(attributes)]
    )
    table = np.where(excluded, 0, np.exp(table))
    table /= table.sum()
    top_k = min(top_k, (~excluded).sum())
    best = np.argsort(-table, axis=None)[:top_k]

    composition, pairs = Composition(carrier_of_object, attributes), np.argwhere(~excluded)
    logits = np.concatenate([object_logits, shifts.ravel()])
    for search in (
        FactorisedSearch(composition, np.argwhere(excluded)),
        ListedSearch(PairNumbering((attributes, objects), pairs), composition.rows(pairs)),
    ):
        [found] = search.find(logits[None] / 2, None, 2, top_k)
        assert (found.pairs @ [objects, 1]).tolist() == best.tolist()
        assert_allclose(found.scores, table.ravel()[best])
        assert_allclose(found.attribute_scores, table.sum(axis=1))
        assert_allclose(found.object_scores, table.sum(axis=0))


def test_the_largest_vocabulary_is_searched_without_building_it():
    logits = np.random.default_rng(0).normal(size=40_000)
    first, second = np.argsort(-logits[20_000:])[:2]
    best_object = logits[:20_000].argmax()
    logits[best_object] += 10
    search = FactorisedSearch(Composition(np.zeros(20_000, int), 20_000), np.array([[first, best_object]]))
    assert search.find(logits[None], None, 1, 3)[0].pairs[0].tolist() == [second, best_object]


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 20))
def test_ties_keep_their_order_for_any_count(values, count):
    assert largest(np.array(values), count).tolist() == sorted(range(len(values)), key=lambda i: -values[i])[:count]


def test_faiss_returns_every_inner_product_across_shards():
    vectors = np.random.default_rng(0).normal(size=(5000, 16)).astype(np.float32)
    index = VectorIndex(vectors, CPU)
    assert_allclose(index.search(vectors[7], 5000)[1], vectors @ vectors[7], atol=1e-5)


@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0, 3, 9]), st.sampled_from([0, 2]))
def test_faiss_leaves_out_only_rows_that_cannot_matter(seed, count, reach, slack):
    vectors = np.random.default_rng(seed).normal(size=(7000, 16)).astype(np.float32)
    products = vectors @ vectors[7]
    rows, found = VectorIndex(vectors, CPU).search(vectors[7], count, reach, slack)
    floor = min(np.sort(products)[-count], products.max() - reach) - slack
    assert set(np.flatnonzero(products > floor + 1e-4)) <= set(rows)
    assert len(rows) < len(vectors)
    assert_allclose(found, products[rows], atol=1e-4)


@pytest.mark.parametrize("form", ["lists", "pairs"])
def test_a_pairs_column_is_its_place_in_the_vocabulary(form):
    words = Vocabulary(["a", "b", "c"], ["w", "x", "y", "z"], exclude=[("b", "x"), ("a", "w")])
    words = words if form == "lists" else Vocabulary(pairs=list(words)[::-1])
    numbering, listed = numbering_of(words), list(words)
    every = numbering.pairs_of(np.arange(12))
    names = [(words.attributes[a], words.objects[o]) for a, o in every]
    assert numbering.columns_of(every).tolist() == [listed.index(pair) if pair in listed else -1 for pair in names]
