import pytest

from ovczsl.errors import QuestionError
from ovczsl.inputs.data.scenes import read_scenes
from ovczsl.inputs.questions import Question


def test_a_box_that_passes_the_edge_by_a_rounding_is_clipped(tmp_path):
    (tmp_path / "labels.csv").write_text("image,object,left,top,right,bottom\na.png,hat,-0.0003,0.2,1.0004,0.9\n")
    [[label]] = read_scenes(tmp_path, "train").values()
    assert label.box == (0, 0.2, 1, 0.9)
    assert Question.checked(boxes=[[0.1, -0.0003, 0.5, 1.0004]]).boxes == ((0.1, 0, 0.5, 1),)


@pytest.mark.parametrize(
    "box", [[0, 0, 640, 480], [0, 0, 2, 2], [-0.2, 0, 1, 1], [1.001, 0, 1.002, 1], [float("nan"), 0, 1, 1]]
)
def test_any_other_box_outside_the_photo_is_refused(box):
    with pytest.raises(QuestionError, match="not as pixels"):
        Question.checked(boxes=[box])
