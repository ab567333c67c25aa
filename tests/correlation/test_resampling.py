import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from attrveil.core.dataset import MISSING, Attribute, cell_codes, cell_counts
from attrveil.core.errors import InputError
from attrveil.correlation.statistical import (
    association,
    cell_ratio_for_sr,
    cell_weights,
    independence_weights,
    resample_rows,
    statistical_reliability,
)


def pair_with(counts):
    counts = np.array(counts)
    a, b = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    return Attribute("a", a, tuple("uvw"[: len(counts)])), Attribute("b", b, ("x", "y"))


def weighted_table(a, b, weights):
    return np.bincount(cell_codes(a, b), weights).reshape(a.n_classes, b.n_classes)


@given(st.floats(0, 1))
def test_weights_impose_the_chosen_sr(sr):
    a, b = pair_with([[70, 5], [20, 300]])
    weights = cell_weights(a, b, cell_ratio_for_sr(sr))
    assert weights.mean() == pytest.approx(1)
    assert statistical_reliability(weighted_table(a, b, weights)) == pytest.approx(sr, abs=1e-9)


def test_the_ratio_is_the_papers():
    assert cell_ratio_for_sr(0.64) * 20 == pytest.approx(np.array([[1, 9], [9, 1]]))


@given(arrays(int, (3, 2), elements=st.integers(1, 60)))
def test_independence_weights_remove_the_association_and_keep_the_class_shares(counts):
    a, b = pair_with(counts)
    table = weighted_table(a, b, independence_weights(a, b))
    assert association(table) < 1e-9
    assert table.sum(0) == pytest.approx(counts.sum(0))
    assert table.sum(1) == pytest.approx(counts.sum(1))


def test_resampling_is_exact_and_repeats_only_in_small_cells():
    a, b = pair_with([[70, 7], [30, 293]])
    rows = resample_rows(a, b, np.array([[1, 3], [3, 1]]), seed=0)
    assert cell_counts(a.take(rows), b.take(rows)).tolist() == [[50, 150], [150, 50]]
    copies, cells = np.bincount(rows, minlength=400), cell_codes(a, b)
    assert [set(copies[cells == cell]) for cell in range(4)] == [{0, 1}, {21, 22}, {5}, {0, 1}]


@given(st.integers(1, 999), st.floats(0, 1))
def test_resampling_gives_the_size_asked_for(size, sr):
    a, b = pair_with([[9, 5], [2, 30]])
    rows = resample_rows(a, b, cell_ratio_for_sr(sr), 0, size)
    assert len(rows) == size
    assert np.abs(cell_counts(a.take(rows), b.take(rows)) - size * cell_ratio_for_sr(sr)).max() < 1


def test_the_seed_decides_the_rows():
    a, b = pair_with([[70, 70], [70, 70]])
    first, again, other = (resample_rows(a, b, np.ones((2, 2)), s, 40).tolist() for s in (1, 1, 2))
    assert first == again != other


def test_a_row_without_a_label_keeps_its_weight_and_is_never_drawn():
    a, b = pair_with([[9, 5], [2, 30]])
    b.codes[-1] = MISSING
    assert independence_weights(a, b)[-1] == 1
    assert independence_weights(a, b).mean() == pytest.approx(1)
    assert 45 not in resample_rows(a, b, np.ones((2, 2)), 0, 400)


def test_an_empty_cell_is_refused_only_when_it_is_needed():
    a, b = pair_with([[0, 5], [4, 3]])
    with pytest.raises(InputError, match="a = u with b = x"):
        independence_weights(a, b)
    assert len(resample_rows(a, b, cell_ratio_for_sr(1), 0)) == 12


@pytest.mark.parametrize("ratio", [np.ones((3, 2)), np.zeros((2, 2)), [[1, -1], [1, 1]]])
def test_a_bad_ratio_is_refused(ratio):
    with pytest.raises(InputError, match="ratio"):
        cell_weights(*pair_with([[1, 5], [4, 3]]), ratio)


@pytest.mark.parametrize("sr", [-0.1, 1.1, np.nan])
def test_an_impossible_sr_is_refused(sr):
    with pytest.raises(InputError, match="between 0 and 1"):
        cell_ratio_for_sr(sr)
