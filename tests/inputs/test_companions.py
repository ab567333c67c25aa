"""Features and releases in every form, matched to the right rows or refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import safetensors.torch
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from attrveil.core.errors import InputError
from attrveil.inputs.origin import open_origin, read_released
from attrveil.inputs.stream import stream_inputs
from attrveil.io import arrays, tables
from attrveil.io.opening import align_rows

X = np.random.default_rng(0).integers(-99, 99, (12, 3)) / 4  # exact in bfloat16
LABELS = pd.DataFrame({"p": list("ab" * 6)})
FRAME = pd.DataFrame(X, columns=list("uvw"))
SHUFFLED = FRAME.sample(frac=1, random_state=0)

FILES = {
    "x.npz": lambda path: np.savez_compressed(path, X),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.coo_matrix(X)),
    "x.safetensors": lambda path: safetensors.numpy.save_file({"x": X}, path),
    "half.safetensors": lambda path: safetensors.torch.save_file(
        {"x": torch.tensor(X).bfloat16()}, path
    ),
    "named.csv": lambda path: FRAME.to_csv(path, index=False),
    "numbered.csv": lambda path: pd.DataFrame(X).to_csv(path, index=False),
    "indexed.csv": lambda path: pd.DataFrame(X).to_csv(path),
    "trailing.csv": lambda path: path.write_text(FRAME.to_csv(index=False).replace("\n", ",\n")),
    "bare.csv": lambda path: np.savetxt(path, X, delimiter=","),
    "spaced.txt": lambda path: np.savetxt(path, X, header="u v w"),
    "x.parquet": FRAME.to_parquet,
    "lists.parquet": lambda path: pq.write_table(pa.table({"e": X.tolist()}), path),
}
IN_MEMORY = {
    "csr": scipy.sparse.csr_matrix(X),
    "coo": scipy.sparse.coo_array(X),
    "bfloat16": torch.tensor(X).bfloat16(),
    "sparse tensor": torch.tensor(X).to_sparse(),
    "list of tensors": list(torch.tensor(X).bfloat16()),
    "column of vectors": pd.Series(list(X)),
    "records": FRAME.to_dict("records"),
    "frame": FRAME,
}


def features(source, data=LABELS):
    return open_origin(data, {"features": source}, False).read()[1]


def released(source, data=LABELS, **options):
    return read_released(source, data, len(LABELS), options)[0]


def streamed(data, **options):
    return np.concatenate([c.values for c, _ in stream_inputs(data, kind="vectors", **options)])


@pytest.mark.parametrize("form", [*FILES, *IN_MEMORY])
def test_every_form_gives_the_same_array(tmp_path, monkeypatch, form):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", 15)
    monkeypatch.setattr(tables, "CHUNK_ROWS", 5)
    source = IN_MEMORY.get(form, tmp_path / form)
    if form in FILES:
        FILES[form](source)
    assert released(source).kind == "vectors"
    for read in (
        features(source),
        released(source).values,
        streamed(source),
        streamed(LABELS, features=source),
    ):
        assert read.tolist() == X.tolist()


def test_one_of_several_arrays_or_columns_is_named(tmp_path):
    np.savez(tmp_path / "x.npz", x=X, y=X[:, 0])
    LABELS.assign(x=X.tolist()).to_parquet(tmp_path / "x.parquet")
    for file, message in (("x.npz", "'x', 'y'.*x.npz:NAME"), ("x.parquet", "'p'.*FILE:COLUMN")):
        with pytest.raises(InputError, match=message):
            features(tmp_path / file)
        assert features(f"{tmp_path / file}:x").tolist() == X.tolist()


def test_pickles_in_an_archive_are_never_loaded(tmp_path):
    np.savez(tmp_path / "x.npz", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        features(tmp_path / "x.npz")


def test_a_list_column_is_the_features_only_if_no_other_input_would_be_lost(tmp_path):
    table = LABELS.assign(e=X.tolist())
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for data in (table, tmp_path / "t.parquet", tmp_path / "t.jsonl"):
        assert open_origin(data, {}, False, ["p"]).read()[1].tolist() == X.tolist()
        assert streamed(data, carry=["p"]).tolist() == X.tolist()
    wider = table.assign(age=range(12))
    assert open_origin(wider, {}, False, ["p"]).read()[1] is None
    assert features("e", wider).tolist() == X.tolist()


@pytest.mark.parametrize("first", [[0, 1], [1, 0]])
def test_a_first_row_of_0_and_1_is_told_from_a_header(tmp_path, first):
    bits = np.array([first, *np.eye(2, dtype=int)[np.arange(11) % 2]])
    for header in (True, False):
        pd.DataFrame(bits).to_csv(tmp_path / "z.csv", index=False, header=header)
        assert released(tmp_path / "z.csv").values.tolist() == bits.tolist()


def test_a_release_with_words_gaps_or_codes_stays_a_table(tmp_path):
    for column, options in (("north", {}), ([None, *range(11)], {}), (7, {"categorical": "c"})):
        FRAME.assign(c=column).to_csv(tmp_path / "z.csv", index=False)
        read = released(tmp_path / "z.csv", **options)
        assert (read.kind, read.values.shape) == ("table", (12, 4))
    with pytest.raises(InputError, match="has 11 rows, but the table has 12"):
        released(LABELS[1:])


@pytest.mark.parametrize(
    "states",
    [
        [torch.ones(1 + row, 4) for row in range(12)],
        pd.Series(
            [[[1.0]] * (1 + row) for row in range(12)],
            dtype=pd.ArrowDtype(pa.list_(pa.list_(pa.float32()))),
        ),
        {"last_hidden_state": torch.ones(12, 5, 4)},
        (torch.ones(12, 5, 4),) * 3,
    ],
)
def test_hidden_states_of_tokens_get_the_way_to_pool_them(states):
    with pytest.raises(InputError, match=r"Pool .* mask"):
        features(states)


def test_padded_hidden_states_are_warned_of():
    for width, count in ((6, 0), (384, 1)):
        notes = open_origin(LABELS, {"features": np.ones((12, 5, width))}, False).read()[2]
        assert sum("Pool" in note for note in notes) == count


@given(order=st.permutations(range(12)), named=st.booleans(), first_too=st.booleans())
def test_rows_are_matched_by_index_or_refused(order, named, first_too):
    left = FRAME.set_axis([f"id{row}" for row in range(12)]) if named else FRAME
    left, right = left[::-1] if first_too else left, left.u.iloc[order]
    try:
        _, aligned = align_rows({"X": left, "private": right})
    except InputError:
        assert not named
    else:
        assert aligned.tolist() == left.u.tolist()


def test_a_shuffled_companion_is_never_matched_by_position(tmp_path):
    LABELS.to_csv(tmp_path / "t.csv", index=False)
    SHUFFLED.to_csv(tmp_path / "z.csv")
    SHUFFLED.to_parquet(tmp_path / "z.parquet")
    for data in (LABELS, tmp_path / "t.csv", {"p": LABELS.p}):
        for source in (SHUFFLED, SHUFFLED.u, tmp_path / "z.csv", tmp_path / "z.parquet"):
            for read in (features, released, lambda x, data: streamed(data, features=x)):
                with pytest.raises(InputError, match="index"):
                    read(source, data)
    with pytest.raises(InputError, match="index of column 'u' differs"):
        open_origin({"p": LABELS.p, "u": SHUFFLED.u}, {}, False)


def test_companions_with_the_tables_own_index_pass(tmp_path):
    labels = LABELS.loc[SHUFFLED.index]
    labels.to_parquet(tmp_path / "t.parquet")
    SHUFFLED.to_csv(tmp_path / "z.csv")
    for data in (labels, tmp_path / "t.parquet"):
        for source in (SHUFFLED, tmp_path / "z.csv"):
            assert released(source, data).values.tolist() == SHUFFLED.to_numpy().tolist()
    assert features(SHUFFLED[::-1], labels).tolist() == SHUFFLED.to_numpy().tolist()


def test_an_array_gives_no_order_to_align_others_to():
    with pytest.raises(InputError, match="index of private differs"):
        align_rows({"X": X, "y": SHUFFLED.u, "private": SHUFFLED.v[::-1]})
