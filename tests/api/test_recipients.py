"""One answer for each recipient, and no rows without a yes."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from release_steps import (
    payroll,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from typer.testing import CliRunner

import attrveil
from attrveil.cli.main import app
from attrveil.core.atomic import file_sha256


def shifted(n=1_200, by=1.5, seed=0):
    """Sex moves `pay`, so the gap between a true and a released one tells it."""
    rng = np.random.default_rng(seed)
    woman = rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "sex": np.where(woman, "F", "M"),
            "pay": (100 + 10 * (rng.normal(size=n) - by * woman)).round(1),
            "site": rng.choice(list("abc"), n),
            "age": rng.integers(20, 60, n),
        }
    )


def refused(table, **options):
    """The codes of an answer, without the time that the ways forward take."""
    result = attrveil.release(table, hide="sex", dry_run=True, ignore_verdict=True, **options)
    return {} if result.holds else {r.code: r.cause for r in reversed(result.decision.reasons)}


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def auc(x, labels):
    x = (x - x.mean()) / x.std()
    return cross_val_score(LogisticRegression(), x, labels, scoring="roc_auc").mean()


def test_an_anonymous_recipient_gets_a_yes_again_and_again_from_fresh_pools(tmp_path):
    first, second = (
        attrveil.release(shifted(), hide="sex", out=tmp_path / f"{turn}.csv") for turn in range(2)
    )
    assert first.decision.codes == second.decision.codes == ("certified",)
    assert not first.recipient.identified and "pay" in first.undone_by
    assert len(first.released.merge(second.released)) < len(first.released) / 4


def test_a_refusal_writes_only_its_report_and_its_commands_do_what_they_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shifted().to_csv("in.csv", index=False)
    files = ["--out", "out.csv", "--keys", "keys.csv", "--report", "report.html"]
    status, result = run("release", "in.csv", "--hide", "sex", "--identified", *files)
    assert (status, result["decision"]["send"], result["files"]) == (3, False, [])
    assert {*result["decision"]["reasons"][0]} == {"code", "text"}
    assert result["decision"]["reasons"][0]["code"] == "true_value_reveals_secret"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "report.html"]
    ways = {way["kind"]: way for way in result["ways_forward"]}
    assert {*ways} == {"hide", "known", "knows_nothing_else", "anonymous"}
    would_fail = [bool(way["still_undone_by"]) for way in ways.values()]
    assert would_fail == sorted(would_fail)
    assert all(0 < way["unchanged_cells"] <= 1 for way in ways.values())
    status, result = run(*shlex.split(ways["knows_nothing_else"]["command"])[1:])
    assert (status, result["recipient"]["knows_nothing_else"]) == (0, True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(file_sha256(tmp_path / name) in page for name in ("out.csv", "keys.csv"))
    assert [file["name"] for file in result["files"]] == ["out.csv", "keys.csv"]


def test_no_path_gives_rows_without_a_yes_unless_the_verdict_is_ignored(tmp_path):
    table = payroll(300)
    table.to_csv(data := tmp_path / "in.csv", index=False)
    (folder := tmp_path / "out").mkdir()
    files = {"out": folder / "out.csv", "keys": folder / "keys.csv"}
    result = attrveil.release(data, hide="sex", pool=data, **files)
    assert not result.holds and "pool_copies_people" in result.decision.codes
    for ask in (
        lambda: result.released,
        lambda: result.keys,
        lambda: result.write(*files.values()),
    ):
        with pytest.raises(attrveil.RefusedError):
            ask()
    result.save(tmp_path / "saved")
    assert not list((tmp_path / "saved").glob("*.csv"))
    model = tmp_path / "model"
    fit = ["fit", data, "--keep", "outcome", "--hide", "sex", "--method", "linear"]
    assert run(*fit, "--max-advantage", 0.01, "--out", model)[0] == 3
    commands = {
        "out.csv": (["release", data, "--hide", "sex", "--pool", data, "--out"], 3),
        "rows.csv": (["transform", model, data, "--out"], 0),
        "graph.onnx": (["export", model, "--onnx"], 0),
    }
    for name, (command, _) in commands.items():
        assert (run(*command, folder / name)[0], list(folder.iterdir())) == (3, [])
    for name, (command, status) in commands.items():
        assert run(*command, folder / name, "--ignore-verdict")[0] == status
        assert (folder / name).exists()


def test_a_trial_run_gives_the_answer_and_leaves_no_rows_and_no_record(tmp_path):
    payroll(300).assign(id=range(300)).to_csv(data := tmp_path / "in.csv", index=False)
    command = ["release", data, "--hide", "sex", "--identified", "--knows-nothing-else"]
    for _ in range(2):
        status, result = run(*command, "--ledger", tmp_path / "ledger", "--id", "id")
        assert (status, result["dry_run"], list(tmp_path.iterdir())) == (0, True, [data])
    assert run(*command, "--keys", tmp_path / "keys.csv")[0] == 2


def test_a_report_that_cannot_be_written_leaves_the_old_files_and_ledger(tmp_path, monkeypatch):
    files = {name: tmp_path / f"{name}.csv" for name in ("out", "keys")}
    for path in files.values():
        path.write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("attrveil.api.result.Result.to_html", full_disk)
    options = {"report": tmp_path / "report.html", "ledger": tmp_path / "ledger", "id": "id"}
    with pytest.raises(OSError, match="No space"):
        attrveil.release(
            payroll(200).assign(id=range(200)), hide="sex", overwrite=True, **files, **options
        )
    assert {path.read_text() for path in tmp_path.iterdir()} == {"old"}


def test_an_identified_recipient_gets_a_yes_where_no_true_value_helps():
    assert not refused(shifted(3_000, by=0).drop(columns="pay"), identified=True)


def test_people_who_declared_nothing_are_no_reason_to_refuse_an_identified_recipient():
    table = shifted(2_000, by=0).drop(columns="pay")
    assert not refused(table.assign(sex=table.sex.mask(table.index % 8 == 0)), identified=True)


def test_a_leak_that_is_not_linear_is_found_among_many_columns():
    table, rng = shifted(2_000, by=0), np.random.default_rng(1)
    slope = np.where(table.sex == "F", -0.4, 0.4)
    table["hours"] = (40 + slope * (table.age - 40) + rng.normal(0, 2, 2_000)).round()
    table = table.join(pd.DataFrame(rng.integers(2, size=(2_000, 8))).add_prefix("flag"))
    assert {"hours", "age"} & {*attrveil.release(table, hide="sex", dry_run=True).undone_by}


def test_the_exact_value_of_a_column_whose_bin_is_known_is_tried():
    found = refused(shifted(2_000), known="pay", bins={"pay": [70]}, identified=True)
    assert found["true_value_reveals_secret"].subject == "pay"


def test_a_true_coordinate_of_a_vector_is_tried():
    labels = shifted(1_000)[["sex"]]
    x = (
        np.random.default_rng(0).normal(size=(1_000, 6))
        + 2 * np.eye(6)[3] * (labels == "F").to_numpy()
    )
    assert "true_value_reveals_secret" in refused(labels, features=x, identified=True)


def test_too_few_people_cannot_show_that_no_true_value_helps():
    assert "true_value_reveals_secret" in refused(shifted(80, by=0), identified=True)


def test_dropping_a_column_does_not_stop_the_recipient_from_knowing_it():
    table = shifted()
    table["rounded"] = table.pay.round()
    table["noise"] = np.random.default_rng(1).normal(size=len(table)).round(1)
    result = attrveil.release(table, hide="sex", drop=["rounded", "noise"], dry_run=True)
    assert "rounded" in result.undone_by and "noise" not in result.undone_by


@pytest.mark.parametrize("options", [{}, {"known": "cost"}])
def test_a_label_that_is_sent_blank_and_learnt_later_is_tried(options):
    table, rng = shifted(2_000), np.random.default_rng(1)
    table["cost"] = (table.pay + rng.normal(0, 2, 2_000)).round(1).mask(rng.random(2_000) < 0.85)
    result = attrveil.release(
        table,
        hide="sex",
        keep="cost",
        identified=True,
        dry_run=True,
        ignore_verdict=True,
        **options,
    )
    assert not result.holds and "cost" in result.undone_by


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ({"known": "site"}, ()),
        ({"known": ["site", "age"]}, ("--known",)),
        ({"keep_order": True}, ("--keep-order",)),
        ({"carry": "age"}, ("--carry",)),
    ],
)
def test_whatever_pairs_people_with_their_rows_makes_the_recipient_identified(options, causes):
    result = attrveil.release(shifted(300), hide="sex", ignore_verdict=True, **options)
    assert (result.recipient.identified, result.recipient.identified_by) == (bool(causes), causes)


def test_an_identified_recipient_gets_no_second_release_unless_the_first_was_not_sent():
    table, stated = shifted(400), {"identified": True, "knows_nothing_else": True}
    assert attrveil.release(table, hide="sex", **stated).holds
    table.loc[0, "age"] += 1
    again = attrveil.release(table, hide="sex", **stated)
    assert again.decision.codes == ("released_before",)
    assert [way.kind for way in again.ways_forward] == ["unsent", "anonymous"]
    assert not refused(table)
    assert attrveil.release(table, hide="sex", **stated, **again.ways_forward[0].options).holds
    assert "released_before" in refused(table, **stated)


@pytest.mark.parametrize("answer", [None, "Declined/Unknown", "9"])
def test_people_who_declared_nothing_get_rows_that_tell_nothing_of_their_true_class(answer):
    table = shifted(1_500, by=2.5)
    is_undeclared = np.arange(len(table)) % 3 == 0
    given = table.assign(sex=table.sex.mask(is_undeclared, answer))
    result = attrveil.release(given, hide="sex", undeclared="9")
    own = result.released.iloc[result.keys.released_row].reset_index(drop=True)
    assert result.scope.undeclared == 500
    assert result.keys.at_random.tolist() == is_undeclared.tolist()
    assert abs(auc(own[["pay"]][is_undeclared], table.sex[is_undeclared]) - 0.5) < 0.08
    assert own.age[~is_undeclared].corr(table.age[~is_undeclared]) > 0.9


def test_people_who_get_random_rows_are_not_counted_as_poorly_matched():
    table = shifted(400, by=0)
    scope = attrveil.release(table.assign(sex=table.sex.mask(table.index < 8)), hide="sex").scope
    assert (scope.undeclared, scope.thin_rows) == (8, 0)


def test_a_few_undeclared_people_do_not_dilute_the_attacks(tmp_path):
    table = payroll(1_000).assign(id=range(1_000))
    partly = table.assign(sex=table.sex.mask(table.id < 30).mask(table.id >= 970, "refused"))
    whole = attrveil.release(table, hide="sex")
    first = attrveil.release(partly[:900], hide="sex", ledger=tmp_path / "ledger", id="id")
    later = attrveil.release(partly, hide="sex", ledger=tmp_path / "ledger", id="id")
    for result in (first, later):
        assert result.overall.hidden[0].chance == 0.5
        assert result.scope.hidden[0].rare_classes == result.scope.hidden[0].unattacked_rows == 0
    assert first.overall.hidden[0].baseline_advantage.value == pytest.approx(
        whole.overall.hidden[0].baseline_advantage.value, abs=0.1
    )


def test_beside_a_single_answer_a_blank_is_the_other_class():
    table = shifted(400)
    result = attrveil.release(table.assign(sex=table.sex.mask(table.sex == "M")), hide="sex")
    assert (result.holds, result.scope.undeclared) == (True, 0)


def test_blank_labels_that_follow_the_secret_are_a_no():
    table = payroll(600)
    table["outcome"] = table.outcome.mask((table.sex == "F") & (table.index % 2 == 0))
    assert list(refused(table, keep="outcome")) == ["blank_labels_reveal_secret"]
    assert not refused(table, keep="outcome", view="beyond-target")


def test_one_class_of_many_that_a_search_finds_is_a_no():
    """The pool's rows are noise, except that one clinic's people are copied."""
    rng, n = np.random.default_rng(0), 3_000
    clinic = rng.integers(30, size=n)
    table = pd.DataFrame({"pay": rng.permutation(n) * 7.5, "ward": np.where(clinic, "a", "b")})
    pool = table.assign(pay=table.pay.where(clinic == 0, rng.permutation(n) * 7.5 + 3))
    cause = refused(table.assign(sex=[f"clinic {k}" for k in clinic]), pool=pool)
    assert cause["search_reveals_secret"].hidden_class == "clinic 0"
