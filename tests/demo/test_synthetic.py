import numpy as np
import pytest
from PIL import Image

from conceptloop.synthetic import CLASSES, DEFECTIVE, GOOD, draw_part, draw_parts, write_parts


def test_a_seed_gives_the_same_parts_and_another_seed_gives_others():
    first, again, other = (draw_parts(4, size=32, seed=seed).pictures for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(20))
def test_the_mark_changes_only_its_own_pixels_and_hides_no_pinhole(seed):
    plain, marked = (draw_part(seed, size=64, defective=True, marked=flag) for flag in (False, True))
    changed = np.abs(marked.picture.astype(int) - plain.picture).max(-1)
    assert changed[marked.mark].min() > 30
    assert (changed > 0).sum() < 2 * marked.mark.sum()
    assert marked.pinholes.any()
    assert not (marked.mark & marked.pinholes).any()
    assert not plain.mark.any()


def test_only_defective_parts_have_pinholes_and_most_of_them_the_mark():
    parts = draw_parts(200, size=32)
    assert np.array_equal(parts.pinholes.any((1, 2)), parts.labels == DEFECTIVE)
    has_mark = parts.marks.any((1, 2))
    assert 0.8 < has_mark[parts.labels == DEFECTIVE].mean() < 1
    assert not has_mark[parts.labels == GOOD].any()


def test_a_part_is_the_same_at_every_size():
    small, large = (draw_part(3, size=size, defective=True, marked=True).picture for size in (64, 256))
    shrunk = np.asarray(Image.fromarray(large).reduce(4), float)
    assert np.abs(shrunk - small).mean() < 6


def test_parts_are_written_into_class_folders(tmp_path):
    write_parts(tmp_path, 6, size=32)
    assert {folder.name: len(list(folder.iterdir())) for folder in tmp_path.iterdir()} == dict.fromkeys(
        CLASSES, 3
    )
