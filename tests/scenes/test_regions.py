import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from ovczsl.scenes.regions import Grid, overlap

NOISE = np.random.default_rng(0).integers(256, size=(56, 56, 3), dtype=np.uint8)


@given(arrays(bool, 49).filter(np.any))
def test_parts_are_the_areas_that_a_closure_joins(marked):
    rows, columns = np.divmod(np.arange(49), 7)
    joined = (abs(rows - rows[:, None]) + abs(columns - columns[:, None]) <= 1) & marked & marked[:, None]
    expected = {tuple(row) for row in np.linalg.matrix_power(joined, 49)[marked]}
    assert {tuple(part) for part in Grid(NOISE, 49).parts(marked.astype(np.float32))} == expected


def test_a_box_follows_colour_edges_inside_patches_even_when_the_backdrop_shares_the_meaning():
    pixels = np.full((112, 112, 3), 255, np.uint8)
    pixels[20:60, 8:40], pixels[40:100, 76:104] = (200, 0, 0), (0, 0, 200)
    grid, everywhere = Grid(pixels, 49), np.ones(49, np.float32)
    boxes = sorted(grid.box(everywhere, part) for part in grid.parts(grid.figure))
    assert np.array(boxes) * 112 == pytest.approx(np.array([[8, 20, 40, 60], [76, 40, 104, 100]]))


def test_coverage_and_overlap():
    assert Grid(NOISE, 4).coverage((0.25, 0, 1, 0.5)).tolist() == [0.5, 1, 0, 0]
    assert overlap((0, 0, 0.5, 1), (0.25, 0, 0.75, 1)) == pytest.approx(1 / 3)
    assert overlap((0, 0, 0.1, 0.1), (0.5, 0.5, 1, 1)) == 0
