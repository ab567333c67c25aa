import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from attrveil.api.scan import sample_weights, scan
from attrveil.core.errors import InputError
from attrveil.core.records import jsonable
from attrveil.correlation import task_groups
from attrveil.correlation.statistical import association, statistical_reliability

LABELS = ["smile", "laugh", "tall", "heavy"]


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(task_groups, "STEPS", 120)  # enough for labels that one feature decides


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 5)).astype(np.float32)
    table = pd.DataFrame(x[:, [0, 0, 1, 1]] + 0.4 * rng.normal(size=(900, 4)) > 0, columns=LABELS)
    table["part"] = np.where(np.arange(900) < 600, "train", "test")
    return table, x


def test_pairs_are_ranked_by_association_with_flags_for_rare_classes():
    rng = np.random.default_rng(0)
    sex = rng.integers(0, 2, 2000)
    table = pd.DataFrame(
        {
            "bald": rng.random(2000) < 0.03,
            "hat": rng.random(2000) < 0.03,
            "sex": sex,
            "job": np.array(["a", "b", "c"], dtype=object)[sex + rng.integers(0, 2, 2000)],
        }
    )
    table.loc[:99, "job"] = None
    result = scan(table, hide="sex")
    first = result.pairs[0]
    assert (first.a, first.b, first.thin_cells) == ("sex", "job", 2)
    assert first.counts == pd.crosstab(table.sex, table.job).to_numpy().tolist()
    assert [(p.a, p.b) for p in result.pairs if p.sr_misleads and p.sr > 0.7] == [("bald", "hat")]
    assert any("SR misleads" in warning for warning in result.warnings)
    assert result.hiding_cost[0].name == "job"
    assert (result.rows, len(result.pairs), result.fr, result.task_groups) == (2000, 6, None, None)


@pytest.mark.parametrize("rows", [640, 1001])
def test_every_way_of_counting_gives_the_cross_table(rows):
    rng = np.random.default_rng(rows)
    sizes = [2, 9, 3, 40, 2, 8, 8, 20, 3]
    table = pd.DataFrame({f"c{n}": rng.permutation(rows) % size for n, size in enumerate(sizes)})
    table = table.map("v{:02}".format).mask(rng.random(table.shape) < 0.05)
    result = scan(table)
    assert result.to_dict()["pairs"] == jsonable(result.pairs)
    assert {(p.a, p.b) for p in result.pairs} == set(itertools.combinations(table, 2))
    for pair in result.pairs:
        counts = table.value_counts([pair.a, pair.b]).sort_index().unstack(fill_value=0)
        counts = counts.sort_index(axis=1).to_numpy()
        assert (pair.counts, pair.thin_cells) == (counts.tolist(), (counts < 30).sum())
        assert pair.sr == pytest.approx(statistical_reliability(counts))
        assert pair.association == pytest.approx(association(counts))


def test_too_many_cells_are_refused_at_once():
    table = pd.DataFrame({f"c{n}": [f"v{row % 200}" for row in range(400)] for n in range(75)})
    with pytest.raises(InputError, match="limit is 100,000,000"):
        scan(table)


@pytest.mark.parametrize(
    ("rare", "classes", "counts"),
    [
        (1, ["big", "small (with rare classes)"], [354, 126]),
        (5, ["big", "small", "(rare classes)"], [330, 120, 30]),
    ],
)
def test_no_class_of_a_few_people_is_named_or_counted_apart(rare, classes, counts):
    towns = [f"hamlet{n}" for n in range(rare)] + ["small"] * 20 + ["big"] * (60 - rare)
    table = pd.DataFrame({"town": towns, "sex": ["f", "m"] * 40, "twin": towns})
    table["mail"] = [f"p{n}@example.org" for n in range(80)]
    table = table.loc[table.index.repeat(6)]  # so each has six rows
    result = scan(table, columns=list(table), group="mail", hide="sex")
    for text in (json.dumps(result.to_dict()), result.to_html()):
        assert "hamlet" not in text and "example.org" not in text
    assert "example.org" not in json.dumps(scan(table).to_dict())
    assert (list(result.attributes[0].classes), result.attributes[0].counts) == (classes, counts)
    pairs = {(pair.a, pair.b): pair for pair in result.pairs}
    assert pairs["town", "twin"].counts == np.diag(counts).tolist()
    exact = association(table.value_counts(["town", "sex"]).unstack(fill_value=0))
    assert pairs["town", "sex"].association == pytest.approx(exact)


def test_a_pair_that_shares_no_rows_is_left_out_with_a_warning(people):
    table = people[0][LABELS[:3]].astype(object)
    table.loc[:449, "smile"] = table.loc[450:, "laugh"] = None
    result = scan(table, hide="smile")
    assert len(result.pairs) == 2
    assert any("no row has both" in warning for warning in result.warnings)


def test_a_scan_of_labels_imports_neither_torch_nor_scikit_learn(people, tmp_path):
    people[0].to_csv(tmp_path / "people.csv", index=False)
    code = (
        "import sys; from attrveil.api.scan import scan; scan(sys.argv[1], hide='tall');"
        "print({'torch', 'sklearn'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "people.csv"])
    assert printed.strip() == b"set()"


def test_named_inputs_add_fr_and_groups_that_ignore_the_test_rows(people):
    table, x = people
    result = scan(table, features=x, split="part", hide="tall", check_groups=True)
    assert set(map(frozenset, result.task_groups.groups)) == {
        frozenset(LABELS[:2]),
        frozenset(LABELS[2:]),
    }
    assert result.task_groups.check.proposed.value > 0.8
    assert result.hiding_cost[0].name == "heavy"
    assert result.hiding_cost[0].fr == result.fr.matrix[3, 2] > 0.7
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["fr"]["rows"] == 600

    changed, other_x = table.copy(), x.copy()
    changed.loc[600:, "smile"], other_x[600:] = changed.loc[600:, "tall"], 7
    assert np.array_equal(scan(changed, features=other_x, split="part").fr.matrix, result.fr.matrix)
    assert scan(table, features=x, fr=False).fr is None


def test_fr_can_use_the_other_columns_of_a_table(people):
    table, x = people
    table = table[LABELS].assign(u=x[:, 0], v=x[:, 1])
    assert scan(table, columns=LABELS).fr is None
    matrix = scan(table, columns=LABELS, fr=True).fr.matrix
    assert matrix[0, 1] > 0.7 > 0.3 > matrix[0, 2]


def test_groups_are_checked_on_windows_with_rows_held_out(people):
    table, x = people
    windows = np.repeat(x[:200, None, :2], 8, axis=1)
    result = scan(table[LABELS][:200], features=windows, check_groups=True)
    assert result.fr.rows == 140
    assert result.task_groups.check.proposed.value > 0.7


def test_too_many_columns_for_fr_still_get_their_pairs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 15, (300, 40))).add_prefix("c").map("v{}".format)
    result = scan(table, features=rng.normal(size=(300, 2)))
    assert (len(result.pairs), result.fr) == (780, None)
    assert any("limit is 20,000" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["smile"]}, "at least two"),
        ({"hide": "tal"}, "Did you mean 'tall'"),
        ({"fr": True}, "FR needs inputs"),
        ({"fr": False, "check_groups": True}, "needs FR"),
        ({"columns": LABELS[:2], "check_groups": True}, "single group"),
    ],
)
def test_what_cannot_be_scanned_is_refused(people, options, message):
    with pytest.raises(InputError, match=message):
        scan(people[0], **options)


def test_sample_weights_align_with_the_rows_and_remove_the_dependence(people):
    table = people[0].astype(object)
    table.loc[5, "smile"] = None
    weights = sample_weights(table, "smile", "laugh", split="part")
    assert (len(weights), weights[5]) == (900, 1)
    assert weights.mean() == pytest.approx(1)
    for _, part in table.assign(weight=weights).groupby("part"):
        assert association(pd.crosstab(part.smile, part.laugh)) > 0.5
        assert association(pd.crosstab(part.smile, part.laugh, part.weight, aggfunc="sum")) < 1e-9
    with pytest.raises(InputError, match="itself"):
        sample_weights(table, "smile", "smile")


def test_celeba_ranks_makeup_then_attractive_then_smiling_against_male(shared_data):
    result = scan(
        pd.read_csv(shared_data / "celeba" / "labels.csv", nrows=4_000),
        columns=["Smiling", "Attractive", "Heavy_Makeup"],
        hide="Male",
        features=np.load(shared_data / "celeba" / "embeddings.npy")[:4_000],
        split="split",
    )
    smiling, attractive, makeup, _ = result.fr.matrix[:, 3]
    assert smiling + 0.1 < attractive < makeup - 0.1
    assert result.fr.dependence.after < result.fr.dependence.before
