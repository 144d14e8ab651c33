import numpy as np
import pytest
from PIL import Image

from ovczsl.lettering import ink_of
from ovczsl.scenes.drawing import draw_boxes, lay_out

WORDS = ["hat", "red short-sleeved cotton shirt", "빨간 셔츠", "เสื้อสีน้ำเงิน", "قميص أحمر", "very " * 30 + "long"]
SIZES = [(60, 80), (1, 1), (3000, 8), (8, 3000), (256, 192), (640, 480), (1080, 1920), (8660, 5773)]


def scattered(count, seed):
    """Boxes of any size; for every third seed, they are all the same one."""
    random = np.random.default_rng(seed)
    sides = random.uniform(0, 1, (count, 2)) ** 2
    corners = random.uniform(0, 1 - sides)
    boxes = np.hstack([corners, corners + sides])[np.arange(count) * bool(seed % 3)]
    return [(tuple(box), WORDS[random.integers(len(WORDS))]) for box in boxes]


def overlaps(places):
    left, top, right, bottom = np.transpose(places)
    starts_before_end = (left[:, None] < right) & (top[:, None] < bottom)
    return np.triu(starts_before_end & starts_before_end.T, 1).sum()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_label_is_whole_and_none_covers_another(size):
    for seed, count in enumerate([1, 1, 2, 3, 5, 8, 12, 20, 30, 30, 30, 300], SIZES.index(size)):
        labelled = scattered(count, seed)
        layout = lay_out(size, labelled, numbered=True, legend=True)
        places = [label.place for label in layout.labels]
        assert overlaps(places) == 0
        width, height = layout.canvas
        assert all(0 <= left < right <= width and 0 <= top < bottom <= height for left, top, right, bottom in places)
        assert layout.letters >= 12 and width * height < 3 * size[0] * size[1] + 2e7
        written = [""] * count
        for label in layout.labels:
            written[label.thing] += "".join(label.lines).replace(" ", "")
        for number, (text, (_, label)) in enumerate(zip(written, labelled, strict=True), 1):
            label = label.replace(" ", "")
            assert text in (f"{number}.{label}", f"{number}{number}{label}")


@pytest.mark.parametrize("size", SIZES[4:], ids=str)
def test_a_few_labels_leave_the_size_as_it_is(size):
    labelled = [((0, 0, 1, 1), "red shirt"), ((0, 0, 1, 1), "blue coat"), ((0.5, 0.5, 0.52, 0.52), "ring")]
    assert lay_out(size, labelled, numbered=True, legend=True).canvas == size


def test_the_legend_is_beside_the_photo_and_nothing_is_painted_over_a_label():
    photo, labelled = Image.new("RGB", (640, 480), "grey"), scattered(30, 1)
    picture, layout = draw_boxes(photo, labelled), lay_out(photo.size, labelled, numbered=False, legend=True)
    assert layout.photo == photo.size == draw_boxes(photo, labelled, legend=False).size
    assert photo.getcolors() == [(640 * 480, (128, 128, 128))]
    assert min(label.place[0] for label in layout.labels[30:]) > 640
    for label in layout.labels:
        shown = np.asarray(picture.crop(label.place).convert("L"), float)
        ink = np.asarray(ink_of(label.lines, layout.letters))
        margin = (shown.shape[1] - ink.shape[1]) // 2
        assert abs(np.corrcoef(shown[:, margin : margin + ink.shape[1]].ravel(), ink.ravel())[0, 1]) > 0.99


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (1, 1, 1, 1), (-0.1, -0.1, 1.1, 1.1)])
def test_a_thumbnail_is_enlarged_for_its_label(box):
    assert max(draw_boxes(Image.new("RGB", (60, 80)), [(box, "red short-sleeved shirt")]).size) >= 256
