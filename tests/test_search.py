import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ovczsl import Vocabulary
from ovczsl.arrays import largest
from ovczsl.encoding.composition import Composition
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
    words = Vocabulary(map(str, range(attributes)), map(str, range(objects)))
    logits = np.concatenate([object_logits, shifts.ravel()])
    for search in (
        FactorisedSearch(composition, np.argwhere(excluded)),
        ListedSearch(words, pairs, composition.rows(pairs)),
    ):
        found = search.find(logits, top_k)
        total = found.attribute_weights.sum()
        assert (found.pairs @ [objects, 1]).tolist() == best.tolist()
        assert_allclose(found.pair_weights / total, table.ravel()[best])
        assert_allclose(found.attribute_weights / total, table.sum(axis=1))
        assert_allclose(found.object_weights / total, table.sum(axis=0))


def test_the_largest_vocabulary_is_searched_without_building_it():
    logits = np.random.default_rng(0).normal(size=40_000)
    first, second = np.argsort(-logits[20_000:])[:2]
    best_object = logits[:20_000].argmax()
    logits[best_object] += 10
    search = FactorisedSearch(Composition(np.zeros(20_000, int), 20_000), np.array([[first, best_object]]))
    assert search.find(logits, 3).pairs[0].tolist() == [second, best_object]


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 20))
def test_ties_keep_their_order_for_any_count(values, count):
    assert largest(np.array(values), count).tolist() == sorted(range(len(values)), key=lambda i: -values[i])[:count]


def test_faiss_returns_every_inner_product_across_shards():
    vectors = np.random.default_rng(0).normal(size=(5000, 16)).astype(np.float32)
    index = VectorIndex(vectors, CPU)
    assert_allclose(index.similarities(vectors[7]), vectors @ vectors[7], atol=1e-5)
    assert_allclose(index.row(4321), vectors[4321])
