import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from attrveil.core.dataset import MISSING
from attrveil.core.errors import InputError
from attrveil.inputs.labels import attribute_from_column, attributes_from_array


def read(values, name="a", bins=None):
    return attribute_from_column(pd.Series(values), name, bins)


@pytest.mark.parametrize(
    ("values", "classes", "codes"),
    [
        ([2, 1, 2], ("1", "2"), [1, 0, 1]),
        ([1, -1, 1], ("-1", "1"), [1, 0, 1]),
        ([10, 9, 2], ("2", "9", "10"), [2, 1, 0]),
        ([True, False, None], ("false", "true"), [1, 0, MISSING]),
        ([1.0, "1", 2, np.nan], ("1", "2"), [0, 0, 1, MISSING]),
        (["Male", " male ", "Male", "F", "?", "NA"], ("F", "Male"), [1, 1, 1, 0, -1, -1]),
        (["<=50K.", "<=50K.", "<=50K", ">50K."], ("<=50K", ">50K."), [0, 0, 0, 1]),
        (["caf\u00e9", "cafe\u0301", "caf\u00e9", "None"], ("caf\u00e9", "None"), [0, 0, 0, 1]),
        (pd.Categorical(["b", "a"], categories=["z", "b", "a"]), ("a", "b"), [1, 0]),
        (["3.1", "3.10", "3.2", ""], ("3.1", "3.10", "3.2"), [0, 1, 2, MISSING]),
        ([2**60, 2**60 + 1], (str(2**60), str(2**60 + 1)), [0, 1]),
    ],
)
def test_spellings_become_sorted_classes(values, classes, codes):
    attribute = read(values)
    assert attribute.classes == classes
    assert attribute.codes.tolist() == codes


def test_codes_stay_classes_and_amounts_are_binned():
    assert read(np.arange(240) % 24).n_classes == 24
    assert read(np.arange(240) % 60, "speaker_id").n_classes == 60
    assert read(np.arange(240) % 60, bins=0).n_classes == 60
    age = read(np.arange(20, 60).repeat(5))
    assert age.bin_edges == (29, 39, 49)
    assert age.classes == ("up to 29", "over 29 up to 39", "over 39 up to 49", "over 49")
    assert age.counts().tolist() == [50] * 4
    assert age.take(np.array([0, -1])).amounts.tolist() == [20, 59]
    assert read(pd.Categorical(np.arange(240) % 60)).n_classes == 60


def test_no_edge_is_one_persons_amount():
    pay = np.random.default_rng(0).lognormal(10, 1, 400).round(2)
    for rows in (1, 6):
        groups = np.arange(400).repeat(rows)
        attribute = attribute_from_column(pd.Series(pay[groups]), "pay", None, groups)
        assert not set(attribute.bin_edges) & set(pay)
        assert attribute.counts() / rows == pytest.approx([100] * 4, abs=5)


def test_label_arrays_are_never_binned_or_filled_in_silence():
    with pytest.warns(UserWarning, match="binned into 4"):
        attributes_from_array(np.arange(200), "private")
    with pytest.warns(UserWarning, match="blanks in 'private' count as a class"):
        (filled,) = attributes_from_array(["a", "b", None] * 10, "private", hidden=True)
    assert filled.counts().tolist() == [10, 10, 10]


def test_explicit_edges_are_inclusive():
    assert read([30, 30.5, 50, 51, None], bins=[30, 50]).codes.tolist() == [0, 1, 1, 2, MISSING]


@given(st.lists(st.integers(-3, 3) | st.floats(-1e9, 1e9), min_size=2), st.integers(2, 8))
def test_quantile_bins_are_ordered_and_never_empty(values, bins):
    values = np.array([*values, max(values) + 1.0])
    attribute = read(values, bins=bins)
    assert 2 <= len(set(attribute.classes)) == attribute.n_classes <= bins
    assert attribute.counts().min() > 0
    assert (np.diff(attribute.codes[np.argsort(values)]) >= 0).all()


@pytest.mark.parametrize(
    ("values", "bins", "message"),
    [
        ([f"v{i}" for i in range(201)], None, "201 classes"),
        ([1.0, np.inf], None, "infinite"),
        (["a", "b"], 3, "cannot be binned"),
        ([1, 2], [5, 3], "rising order"),
        ([1, 2], 1, "1 bin"),
        ([[1], [2]], None, "lists"),
    ],
)
def test_bad_columns_are_refused(values, bins, message):
    with pytest.raises(InputError, match=message):
        read(values, bins=bins)


@pytest.mark.parametrize("wrap", [list, np.array, pd.DataFrame, torch.tensor])
def test_each_column_of_an_array_is_an_attribute(wrap):
    first, second = attributes_from_array(wrap([[0, 7], [1, 5], [1, 5]]), "private")
    assert (first.codes.tolist(), second.codes.tolist()) == ([0, 1, 1], [1, 0, 0])
    assert first.name != second.name


def test_polars_labels_keep_their_name():
    (attribute,) = attributes_from_array(pl.Series("sex", ["m", "f"]), "private")
    assert (attribute.name, attribute.codes.tolist()) == ("sex", [1, 0])


@pytest.mark.parametrize(
    ("values", "message"),
    [([1, 1], "1 class"), (["a", np.nan, "b"], "lacks a label"), ([], "shape"), (None, "shape")],
)
def test_bad_label_arrays_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        attributes_from_array(values, "y")
