import numpy as np
import pandas as pd
import pytest
import torch

from attrveil.core.errors import InputError
from attrveil.io.arrays import read_array


@pytest.mark.parametrize("dtype", ["float16", "float64", ">f4", "int8", "bool"])
def test_values_and_precision_survive(tmp_path, dtype):
    array = np.asfortranarray((1 + 1e-12 * np.arange(6).reshape(3, 2)).astype(dtype))
    np.save(tmp_path / "x.npy", array)
    read = read_array(tmp_path / "x.npy", "features")
    assert read.dtype == np.dtype(dtype).newbyteorder("=")
    assert (read == array).all()


@pytest.mark.parametrize(
    "source",
    [
        [1, 2],
        torch.tensor([1.0, 2.0], requires_grad=True),
        torch.tensor([1, 2], dtype=torch.bfloat16),
        pd.DataFrame({"a": pd.array([1, 2], dtype="Int64")}),
    ],
)
def test_a_flat_array_is_one_column(source):
    assert read_array(source, "features").tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([[0, 1], [np.inf, 2]]), r"infinite values, first at index \[1, 0\]"),
        (np.ma.masked_equal([1, 2], 2), "NaN"),
        (np.zeros((2, 2, 2, 2)), "shape"),
        (np.zeros((0, 3)), "shape"),
        (np.zeros((1, 20_001)), "limit is 20,000"),
        (np.array([1j]), "real numbers"),
        ([[1, 2], [3]], "equal length"),
        (pd.DataFrame({"word": ["a"]}), "'word'"),
        ("absent.npy", "No such file"),
    ],
)
def test_bad_arrays_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_array(source, "features")


def test_pickles_are_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "x.npy", np.array([Marker()]), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        read_array(tmp_path / "x.npy", "features")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("size", [0, 40, 200])
def test_a_truncated_file_is_refused(tmp_path, size):
    path = tmp_path / "x.npy"
    np.save(path, np.ones((100, 4)))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match="not a complete"):
        read_array(path, "features")
