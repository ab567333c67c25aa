import json
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from release_steps import (
    population_of,
    target_for,
)
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import attrveil
from attrveil.auditing import trainer
from attrveil.cli.main import app
from attrveil.cli.summaries import summarise
from attrveil.releasing.attacks.further_values import attack_further_values
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.synthesis.kinds.generated import Generated

N = 700


@pytest.fixture
def small_panel(monkeypatch):
    """To save time, where a release must fail. One that passes faces the whole panel."""
    monkeypatch.setattr(trainer, "ATTACKERS", ("linear", "boosted trees"))
    monkeypatch.setattr(trainer, "READERS", ("linear",))


def staff(n=N):
    rng = np.random.default_rng(0)
    male, skill = rng.random(n) < 0.6, rng.normal(size=n)
    return pd.DataFrame(
        {
            "staff_id": [f"S{i:05}" for i in range(n)],
            "skill": skill.round(2),
            "sex": np.where(male, "M", "F"),
            "height": (165 + 14 * male + rng.normal(0, 5, n)).astype(int),
            "team": rng.choice(["north", "south", "=cmd()", "<b>east"], n),
            "bonus": np.where(skill + male + rng.normal(0, 0.5, n) > 1, "yes", "no"),
        }
    )


def auc(x, labels):
    model = ExtraTreesClassifier(30, min_samples_leaf=5, random_state=0).fit(x[::2], labels[::2])
    return roc_auc_score(labels[1::2], model.predict_proba(x[1::2])[:, 1])


def as_text(path, separator=";"):
    return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The command, on a file as a European spreadsheet saves it."""
    folder, table = tmp_path_factory.mktemp("release"), staff()
    table.loc[:2, "sex"], table.loc[3:5, "sex"], table.loc[::11, "skill"] = "X", "", np.nan
    table["joined"] = [f"{13 + i % 15}.0{1 + i % 7}.20{10 + i % 9}" for i in range(N)]
    table["note"] = [f"spoke to caller number {i}" for i in range(N)]
    table.to_csv(folder / "in.csv", sep=";", decimal=",", index=False)
    files = {"--out": "out.csv", "--keys": "keys.csv", "--report": "report.html"}
    arguments = ["release", str(folder / "in.csv"), "--hide", "sex", "--keep", "bonus"]
    arguments += [part for flag, name in files.items() for part in (flag, str(folder / name))]
    done = CliRunner().invoke(app, [*arguments, "--key-column", "ticket", "--json"])
    assert done.exit_code == 0, done.output
    given, out = as_text(folder / "in.csv"), as_text(folder / "out.csv")
    keys = pd.read_csv(folder / "keys.csv")
    return folder, arguments, json.loads(done.stdout), given, out, keys


def test_the_same_table_comes_back_as_typed_less_the_secret_ids_and_free_text(run):
    _, _, result, _, out, _ = run
    assert list(out) == ["ticket", "skill", "height", "team", "bonus", "joined"]
    assert len(out) == N
    assert out.skill.str.fullmatch("(-?[0-9],[0-9]{1,2})?").all()
    assert out.height.str.fullmatch("[0-9]{3}").all()
    assert out.joined.str.fullmatch(r"[0-9]{2}\.[0-9]{2}\.20[0-9]{2}").all()
    assert set(out.bonus) == {"yes", "no"}
    assert "" in set(out.skill)
    assert set(out.team) == {"north", "south", "'=cmd()", "<b>east"}
    assert any("'staff_id', 'note'" in each for each in result["warnings"])
    assert any("apostrophe" in each for each in result["warnings"])


def test_the_keys_join_every_row_back_and_are_private(run):
    folder, _, result, given, out, keys = run
    assert sorted(keys.released_row) == list(range(N))
    assert abs(np.corrcoef(keys.released_row, keys.row)[0, 1]) < 0.2
    assert keys.staff_id.tolist() == given.staff_id.tolist()
    own = out.iloc[keys.released_row].reset_index(drop=True)
    assert own.ticket.tolist() == keys.ticket.tolist()
    changed = {each["name"]: each["changed"] for each in result["table"]["columns"]}
    assert all(changed[name] == (own[name] != given[name]).sum() for name in ("bonus", "height"))
    assert stat.S_IMODE((folder / "keys.csv").stat().st_mode) == 0o600


def test_it_is_certified_and_an_outside_attacker_agrees(run):
    _, _, result, given, out, keys = run
    assert (result["verdict"], result["certificate"]["advantage"]) == ("certified", 0)
    assert result["budgets"] == {"sex": 0.05}
    assert result["scope"]["hidden"][0]["unattacked_rows"] == 3
    male = (given.sex == "M").to_numpy()
    assert auc(given[["height"]].to_numpy(int), male) > 0.9
    assert abs(auc(out[["height"]].to_numpy(int)[keys.released_row], male) - 0.5) < 0.1
    kept = result["utility"][0]  # of which sex foretells a part, and that part must go
    assert 0.6 < kept["joined_back"]["auc"]["low"] < kept["raw_auc"]["value"]
    assert kept["on_raw_rows"]["utility"] > 0.9


def test_the_summary_gives_the_answer_the_measures_and_what_would_undo_it(run, capsys):
    result = run[2]
    summarise(result)
    said = " ".join(capsys.readouterr().out.split())
    assert all(step.replace("`", "") in said.replace("`", "") for step in result["next_steps"])
    assert f"{result['utility'][0]['joined_back']['utility']:.0%}" in said
    assert result["undone_by"] and all(name in said for name in result["undone_by"])


def test_the_known_value_that_reveals_most_is_found_among_many():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(4, size=(600, 10))).add_prefix("c")
    target = target_for(population_of(table.assign(p=np.arange(600) % 2), hide="p"))
    released = target.rows.items.copy()
    released[::2, 7] = 3 - released[::2, 7]  # the same distribution in both classes
    worst = attack_further_values(replace(target, released=released), is_decisive=False)[0]
    assert worst.knows == "c7"
    assert worst.gain.low > 0.8


def test_a_true_value_that_leaks_only_beside_another_column_is_found_too():
    """Neither a linear attacker nor the real rows point to it, so no shortlist has it."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1_500, 24))).add_prefix("c")
    secret = np.arange(1_500) % 2
    target = target_for(population_of(table.assign(p=secret), hide="p"))
    released = target.rows.items.copy()
    released[:, 17] = rng.integers(2, size=1_500)
    released[:, 3] = target.rows.items[:, 17] ^ secret
    worst = attack_further_values(replace(target, released=released), is_decisive=False)[0]
    assert worst.knows == "c17"
    assert worst.gain.low > 0.8


def test_a_leak_of_one_secret_does_not_cut_short_the_search_for_another():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1_500, 24))).add_prefix("c")
    first, second = np.arange(1_500) // 2 % 2, np.arange(1_500) % 2
    target = target_for(population_of(table.assign(p=first, q=second), hide=["p", "q"]))
    released = target.rows.items.copy()
    released[:, 0] ^= first
    released[:, 17] = rng.integers(2, size=1_500)
    released[:, 3] = target.rows.items[:, 17] ^ second
    gains = attack_further_values(replace(target, released=released), is_decisive=False)
    assert {("p", "c0"), ("q", "c17")} <= {(g.hidden, g.knows) for g in gains if g.gain.low > 0.8}


def test_the_report_holds_no_row_no_key_and_no_markup_of_the_user_s(run):
    folder, _, result, _, _, keys = run
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "What changed in each column" in page
    assert "&lt;b&gt;east" in page
    for text in (page, json.dumps(result)):
        assert not any(each in text for each in (keys.ticket[0], "S00001", "caller number"))

    def longest(value):
        inside = value.values() if isinstance(value, dict) else value
        return max([len(value), *map(longest, inside)]) if isinstance(value, dict | list) else 0

    assert longest(result) < 50


def test_an_earlier_release_is_never_replaced_unasked(run):
    folder, arguments, *_ = run
    before = (folder / "out.csv").read_bytes()
    done = CliRunner().invoke(app, arguments)
    assert (done.exit_code, (folder / "out.csv").read_bytes()) == (2, before)


def test_known_columns_and_a_target_stay_unchanged_and_types_survive(tmp_path):
    table = staff().drop(columns="staff_id").astype({"team": "category", "height": "Int16"})
    table["site"] = np.arange(N) % 2 == 0
    table.index = table.index[::-1]
    result = attrveil.release(table, hide="sex", keep="bonus", view="beyond-target", known="site")
    own = result.released.iloc[result.keys.released_row]
    assert result.released.dtypes.equals(table.drop(columns="sex").dtypes)
    assert (own[["bonus", "site"]].to_numpy() == table[["bonus", "site"]].to_numpy()).all()
    assert (result.verdict, result.view) == ("certified", "beyond_target")
    assert (result.scope.known, result.recipient.identified) == (("site", "bonus"), False)
    assert result.scope.hidden[0].known_alone > 0.25
    assert abs(result.attacks.matched_rows[0].gain.value) < 0.15
    with pytest.raises(attrveil.InputError):
        result.write(tmp_path / "out.parquet", tmp_path / "keys.txt")
    assert not list(tmp_path.iterdir())
    result.write(tmp_path / "out.parquet")
    assert (
        pd.read_parquet(tmp_path / "out.parquet").height.tolist() == result.released.height.tolist()
    )


def test_a_pool_of_the_raw_rows_is_not_cleared(monkeypatch, small_panel):
    def raw(_, population):
        yield Pool("raw", population.table())

    monkeypatch.setattr(Generated, "draw", raw)
    result = attrveil.release(staff(), hide="sex", ignore_verdict=True)
    assert (result.verdict, result.certificate) == ("exceeded", None)
    assert result.attacks.matched_rows[0].p_value > 0.01  # the proof itself still holds
    assert result.attacks.linkage.copied_rows == result.attacks.linkage.unique_rows > 600
    assert result.decision.codes == ("search_reveals_secret",)


def test_fine_known_values_and_blank_labels_are_exact_and_their_cost_is_measured():
    table = staff().drop(columns="staff_id")
    table["bonus"] = table.bonus.mask(np.arange(N) % 4 == 0)
    result = attrveil.release(
        table, hide="sex", keep="bonus", known=["height", "team"], knows_nothing_else=True
    )
    own = result.released.iloc[result.keys.released_row].reset_index(drop=True)
    assert own[["height", "team"]].equals(table[["height", "team"]])
    assert own.bonus.isna().equals(table.bonus.isna())
    assert result.verdict == "certified"
    assert (result.scope.known, result.scope.blanks) == (("height", "team"), ("bonus",))
    sizes = table.groupby(["height", "team", table.bonus.isna()]).size()
    assert (result.scope.strata, result.scope.alone) == (len(sizes), (sizes == 1).sum())
    assert result.table.unchanged_beyond_known < result.table.unchanged_without_strata


def test_a_class_too_rare_for_the_searches_is_counted(run):
    assert run[2]["scope"]["hidden"][0]["rare_classes"] == 1


def test_replaced_keys_are_private_too(tmp_path):
    keys = tmp_path / "keys.csv"
    keys.write_text("row,released_row\n0,0\n")
    keys.chmod(0o644)
    attrveil.release(staff(100), hide="sex").write(tmp_path / "out.csv", keys, overwrite=True)
    assert stat.S_IMODE(keys.stat().st_mode) == 0o600


@pytest.mark.parametrize("beside", [{"keep_order": True, "drop": "c"}, {"carry": "c"}])
def test_a_sorted_file_is_not_cleared_although_neither_order_nor_values_leak_alone(
    beside, small_panel
):
    rng = np.random.default_rng(0)
    c, p = np.sort(rng.uniform(0, 60, 1_000)), rng.integers(2, size=1_000)
    result = attrveil.release(
        pd.DataFrame({"c": c, "x": c + p, "p": p}),
        hide="p",
        knows_nothing_else=True,
        ignore_verdict=True,
        **beside,
    )
    own = result.released.iloc[result.keys.released_row]
    assert (result.verdict, result.certificate) == ("exceeded", None)
    assert abs(auc(own[["x"]].to_numpy(), p) - 0.5) < 0.1
    assert own.index.is_monotonic_increasing if "keep_order" in beside else (own.c == c).all()


def test_a_harmless_carried_id_is_met_at_best():
    """Heights are full of ties. Settled in the ids' order, they gave an advantage of 0.3."""
    table = staff(1_400)[["staff_id", "sex", "height"]]
    result = attrveil.release(
        table, hide="sex", carry="staff_id", max_advantage=0.3, knows_nothing_else=True
    )
    assert result.attacks.matched_rows[0].p_value > 0.01
    assert (result.verdict, result.certificate, result.holds) == ("met", None, True)
    assert result.released.staff_id[result.keys.released_row].tolist() == table.staff_id.tolist()


def test_vectors_come_back_in_their_own_space_with_two_attributes_hidden(tmp_path):
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({"a": rng.integers(2, size=N), "b": rng.integers(3, size=N)})
    x = rng.normal(size=(N, 6)) + 3 * np.eye(6)[0] * labels[["a"]].to_numpy()
    x[:, 1] += 2 * labels.b
    x = (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)
    labels["person"] = np.arange(N) // 2
    out = tmp_path / "z.npy"
    result = attrveil.release(labels, features=x, hide=["a", "b"], group="person", out=out)
    z = np.load(out)[result.keys.released_row]
    assert (z.shape, z.dtype, result.verdict) == (x.shape, x.dtype, "certified")
    assert np.allclose(np.linalg.norm(z, axis=1), 1, atol=1e-3)
    assert np.corrcoef(x[:, 4], z[:, 4])[0, 1] > 0.6
    assert auc(x, labels.a) > 0.9 > 0.6 > auc(z, labels.a)
    assert "covers one row" in result.not_covered[0]
    assert "Ten nearest neighbours" in result.to_html()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hide": []}, "--hide"),
        ({"known": "sex"}, "both hidden and known"),
        ({"keep": "bonus", "carry": "bonus"}, "both kept and carried"),
        ({"view": "beyond-target"}, "needs --keep"),
        ({"known": "staff_id"}, "--carry instead"),
        ({"key_column": "team"}, "is taken"),
        ({"out": "release.npy"}, "End its name"),
        ({"features": np.ones((100, 2)), "carry": "team"}, "no room"),
        ({"drop": ["skill", "height", "team", "bonus"]}, "No column is left"),
        ({"hide": "staff_id"}, "two classes"),
    ],
)
def test_bad_requests_are_refused_before_any_work(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(attrveil.InputError, match=message):
        attrveil.release(staff(100), **{"hide": "sex", **arguments})
    assert not list(tmp_path.iterdir())
