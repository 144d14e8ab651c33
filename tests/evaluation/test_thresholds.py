import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ovczsl
from ovczsl.evaluation.thresholds import threshold_of
from ovczsl.inputs.data.layouts import load_dataset


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1), st.sampled_from([0.5, 0.8, 1]))
def test_it_is_the_lowest_score_that_keeps_the_share(cases, share):
    scores, right = map(np.array, zip(*cases, strict=True))
    lowest = min((score for score in scores if right[scores >= score].mean() >= share), default=None)
    found = threshold_of(scores, right, share)
    assert (found["min_score"], found["covered"]) == (lowest, 0 if lowest is None else (scores >= lowest).sum())


def test_evaluate_finds_it_among_the_scores_of_predict(toy_photos, folder, model):
    data = load_dataset(toy_photos)
    photos, words = data.photos_of("test"), {"attributes": data.attributes, "objects": data.objects}
    results = [model.predict(photo.path, words) for photo in photos]
    fields = ovczsl.evaluate(toy_photos, folder, open_world=True, precision="fp32", share_right=0.1).to_dict()
    answers = {
        "pair": [(r[0].score, (r[0].attribute, r[0].object) == p.pair) for r, p in zip(results, photos, strict=True)],
        "attribute": [
            (r.attributes[0].score, r.attributes[0].name == p.pair[0]) for r, p in zip(results, photos, strict=True)
        ],
        "object": [(r.objects[0].score, r.objects[0].name == p.pair[1]) for r, p in zip(results, photos, strict=True)],
    }
    for kind, outcomes in answers.items():
        expected = threshold_of(*zip(*outcomes, strict=True), 0.1)
        assert fields["thresholds"]["groups"][kind] == pytest.approx(expected, abs=1e-4)
    assert fields["thresholds"]["groups"]["object"]["covered"]


@pytest.mark.parametrize("share", [0, 95, float("nan"), "0.9"])
def test_a_bad_share(share):
    with pytest.raises(ovczsl.OvczslError, match="above 0 and up to 1"):
        ovczsl.evaluate("anywhere", share_right=share)
