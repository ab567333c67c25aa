"""Later batches: the same rows again, new rows exactly, and a ledger that is never lost."""

import resource
import shutil
import signal
import sqlite3
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from release_steps import panel, payroll

import attrveil
from attrveil import InputError
from attrveil.releasing import later_batch
from attrveil.releasing.first_batch import Design
from attrveil.releasing.ledger import open_ledger

ROLES = {"hide": "sex", "keep": "outcome", "id": "customer", "key_column": "ticket"}
N = 700


def customers(n, seed=0):
    table, rng = payroll(n, seed), np.random.default_rng(seed)
    joined = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=n), unit="D")
    table = table.assign(joined=joined.strftime("%d/%m/%Y"), pay=(table.salary / 12).round(2))
    return table.assign(customer=[f"C{seed}x{i}" for i in range(n)])


def send(folder, table, name="next", **options):
    table.to_csv(folder / f"{name}-in.csv", index=False)
    files = {"out": folder / f"{name}.csv", "keys": folder / f"{name}-keys.csv", "overwrite": True}
    options = ROLES | files | options
    return attrveil.release(folder / f"{name}-in.csv", ledger=folder / "ledger", **options)


def own_rows(folder, name):
    out, keys = (pd.read_csv(folder / f"{name}{e}.csv", dtype=str) for e in ("", "-keys"))
    return out.iloc[keys.released_row.astype(int)].set_axis(keys.customer)


@pytest.fixture(scope="module")
def january(tmp_path_factory):
    folder = tmp_path_factory.mktemp("january")
    while not send(folder, customers(N), "first").holds:  # luck fails one release in a hundred
        pass
    return folder


@pytest.fixture
def folder(january, tmp_path):
    return Path(shutil.copytree(january, tmp_path / "copy"))


def test_old_people_get_their_rows_and_tickets_again_and_new_ones_get_new(folder):
    old = customers(N)[:100]
    old.loc[:29, "hours"] += 5
    new = customers(200, seed=1).assign(outcome=lambda t: t.outcome.mask(t.index % 2 == 0))
    result = send(folder, pd.concat([new, old[::-1]]))
    batch, first, second = result.batch, own_rows(folder, "first"), own_rows(folder, "next")
    assert (batch.new, batch.unchanged, batch.changed, batch.people_in_ledger) == (200, 70, 30, 900)
    assert (result.scope.proved, batch.drifted) == (True, ())
    assert second.loc[old.customer].equals(first.loc[old.customer])
    fresh = second.loc[new.customer]
    assert not fresh.ticket.isin(first.ticket).any()
    assert fresh.outcome.isna().tolist() == new.outcome.isna().tolist()
    assert fresh.joined.str.fullmatch(r"\d\d/\d\d/202\d").all()
    assert np.allclose(fresh.pay.astype(float), fresh.salary.astype(int) / 12, atol=0.006, rtol=0)
    assert np.corrcoef(fresh.age.astype(int), new.age)[0, 1] > 0.6
    assert abs(np.corrcoef(fresh.dept.isin(["yard", "fleet"]), new.sex == "M")[0, 1]) < 0.28
    assert "200 people are new, 70 are unchanged" in result.to_html()
    assert any("30 people changed" in each for each in result.warnings)
    before = (folder / "next.csv").read_bytes()
    assert send(folder, pd.concat([old, new])).batch.new == 0
    assert (folder / "next.csv").read_bytes() == before


def test_the_first_batch_again_gives_the_first_file(folder):
    send(folder, customers(N).rename(columns=str.upper))
    assert (folder / "next.csv").read_bytes() == (folder / "first.csv").read_bytes()


def arrive(folder, table, ledger):
    table.to_csv(folder / "batch.csv", index=False)
    design = ledger.load("design", Design)
    arrived = later_batch.read_batch(folder / "batch.csv", "customer", {}, design, ledger)
    batch = later_batch.send_batch(arrived, design, ledger, False, 0)
    released = later_batch.released_from(ledger, arrived, design, "customer", None)
    return batch, released.rows.iloc[released.released_row].reset_index(drop=True)


def test_a_batch_s_rows_do_not_depend_on_its_people_however_few(folder):
    """As a set, they are the generator's. So one person alone gets a row that is nobody's."""
    for n in (1, 2, 40):
        sent = []
        for seed in (1, 2):
            with open_ledger(folder / "ledger") as ledger:
                sent.append(arrive(folder, customers(n, seed), ledger)[1].sort_values("salary"))
        assert sent[0].to_numpy().tolist() == sent[1].to_numpy().tolist()


def test_in_a_batch_of_two_each_row_goes_to_either_class_equally_often(folder, monkeypatch):
    pair = customers(2, seed=1).assign(sex=["F", "M"], dept=["nursery", "yard"])
    salaries = []
    for turn in (1, -1):  # the only two permutations
        monkeypatch.setattr(later_batch, "secret_permutation", lambda n, t=turn: np.arange(n)[::t])
        with open_ledger(folder / "ledger") as ledger:
            salaries.append(arrive(folder, pair, ledger)[1].salary.tolist())
    assert salaries[0] == salaries[1][::-1] != salaries[1]


def test_drift_and_a_lopsided_batch_are_noticed(folder):
    new = customers(400, seed=1).query("sex == 'F'").assign(age=lambda table: table.age + 25)
    with open_ledger(folder / "ledger") as ledger:
        batch = arrive(folder, new, ledger)[0]
    assert batch.drifted[0] == "age"
    assert batch.mix_difference > 0.4 > 0.1 > batch.mix_luck


def test_a_refresh_keeps_the_tickets_and_is_met_at_best_from_then_on(folder):
    table = customers(N)
    table.loc[:59, "hours"] += 5
    result = send(folder, table, refresh=True, max_advantage=0.5)
    first, second = own_rows(folder, "first"), own_rows(folder, "next")
    assert (result.verdict, result.certificate, result.batch.changed) == ("met", None, 60)
    assert second.ticket.equals(first.ticket) and second[60:].equals(first[60:])
    assert (second.salary != first.salary)[:60].mean() > 0.9
    assert send(folder, customers(20, seed=1), max_advantage=0.5).verdict == "met"


def test_a_refresh_that_gives_the_secret_away_is_neither_written_nor_recorded(folder):
    table, before = customers(N), (folder / "ledger/ledger.sqlite").read_bytes()
    table.loc[table.sex == "F", "hours"] += 1
    result = send(folder, table, refresh=True)
    assert (result.verdict, (folder / "next.csv").exists()) == ("exceeded", False)
    assert (folder / "ledger/ledger.sqlite").read_bytes() == before
    with pytest.raises(InputError, match="recorded no rows"):
        result.write(folder / "next.csv")


def test_whole_people_follow_in_later_batches_and_their_new_rows_need_a_refresh(tmp_path):
    roles = {"hide": "sex", "group": "person", "id": "person", "ledger": tmp_path / "ledger"}
    roles |= {"key_column": "ticket", "max_advantage": 0.6}
    table, new = panel(150), panel(40, seed=1)
    first = attrveil.release(table, **roles)
    second = attrveil.release(pd.concat([table, new]), **roles).released
    assert second.merge(first.released).shape == first.released.shape
    assert second.dtypes.equals(first.released.dtypes)
    assert (second.groupby("person").age.nunique() == 1).all() and second.person.nunique() == 190
    assert (second.wave == second.groupby("person").cumcount() + 1).all()
    longer = table[table.person == table.groupby("person").size().idxmin()]
    longer = pd.concat([longer, longer[-1:].assign(wave=3, seen=pd.Timestamp("2025-01-01"))])
    with pytest.raises(InputError, match="1 people have more rows.*--refresh"):
        attrveil.release(longer, **roles)
    third = attrveil.release(longer, refresh=True, **roles).released
    assert third.wave.tolist() == [1, 2, 3]
    assert len(third.merge(first.released, on=["ticket", "person"])) == 2


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t.drop(columns="age"), {}, "lack 'age'"),
        (lambda t: t.assign(pets=1), {}, "also have 'pets'"),
        (lambda t: pd.concat([t, t[:1]]), {}, "repeats, as 'C1x0' does"),
        (lambda t: t.assign(customer=["", *t.customer[1:]]), {}, "blank in 1 row"),
        (lambda t: t, {"hide": "dept"}, "made with --hide sex"),
        (lambda t: t, {"known": "age"}, "made without --known"),
        (lambda t: t, {"id": None}, "needs --id"),
        (lambda t: t, {"keep_order": True}, "cannot be used with"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(folder, change, options, cause):
    with pytest.raises(InputError, match=cause):
        send(folder, change(customers(20, seed=1)), **options)


def test_the_ledger_is_private_and_two_runs_cannot_share_it(folder):
    ledger = folder / "ledger"
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (ledger, *ledger.iterdir())]
    assert modes == [0o700, 0o600]
    with open_ledger(ledger), pytest.raises(InputError, match="Another run"):
        send(folder, customers(20, seed=1))


def test_a_full_disk_loses_nothing_and_writes_no_file(folder):
    path, limits = folder / "ledger/ledger.sqlite", resource.getrlimit(resource.RLIMIT_FSIZE)
    before, handler = path.read_bytes(), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(InputError, match="changed nothing"):
            send(folder, customers(200, seed=1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    with open_ledger(folder / "ledger") as ledger:
        assert (ledger.n_people, (folder / "next.csv").exists()) == (N, False)


def test_a_ledger_of_a_later_format_or_a_damaged_one_is_refused(folder):
    path = folder / "ledger/ledger.sqlite"
    sqlite3.connect(path).execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="later attrveil"):
        send(folder, customers(20))
    path.write_bytes(b"no database" * 100)
    with pytest.raises(InputError, match="cannot be used"):
        send(folder, customers(20))


def test_a_ledger_of_format_1_sends_its_rows_again_and_takes_new_people(tmp_path):
    folder = Path(shutil.copytree(Path(__file__).with_name("ledger_format_1"), tmp_path / "copy"))
    table = pd.read_csv(folder / "first-in.csv")
    result = send(folder, pd.concat([table, customers(30, seed=1)]), max_advantage=0.5)
    assert (result.batch.new, result.batch.unchanged) == (30, len(table))
    assert own_rows(folder, "next")[: len(table)].equals(own_rows(folder, "first"))


def test_without_a_ledger_a_second_release_of_the_same_rows_is_warned_of(tmp_path):
    table, warned = payroll(60, seed=8), []
    for name in ("a.csv", "b.csv"):
        result = attrveil.release(table, hide="sex", out=tmp_path / name)
        warned.append(any("released before" in each for each in result.warnings))
    assert warned == [False, True]
