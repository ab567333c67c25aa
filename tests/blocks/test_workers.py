"""Blocks on real Dask workers, which listen on 127.0.0.1 alone."""

import os

import numpy as np
import pandas as pd
import psutil
import pytest
from dask_cluster import after_the_first_step, cluster
from release_steps import panel, payroll

import attrveil

distributed = pytest.importorskip("distributed")


def killing_after_the_first_block(client):
    def kill_the_busiest_worker():
        busy = max((work := client.processing()), key=lambda worker: len(work[worker]))
        psutil.Process(client.run(os.getpid)[busy]).kill()

    return after_the_first_step(
        lambda label, total: label.endswith("blocks") and total < 100, kill_the_busiest_worker
    )


@pytest.fixture
def job(tmp_path):
    payroll(8_000).to_csv(tmp_path / "in.csv", index=False)
    files = {"data": tmp_path / "in.csv", "out": tmp_path / "out.csv", "keys": tmp_path / "k.csv"}
    return {"hide": "sex", "keep": "outcome", "block_size": 500, **files}


def test_a_release_survives_a_killed_worker(job):
    with cluster() as client, killing_after_the_first_block(client) as killed:
        result = attrveil.release(**job, scheduler=client.scheduler.address)
    assert killed and result.holds
    real, rows, keys = (pd.read_csv(job[name]) for name in ("data", "out", "keys"))
    assert sorted(keys.released_row) == keys.row.tolist() == list(range(8_000))
    assert np.corrcoef(rows.age[keys.released_row], real.age)[0, 1] > 0.8
    assert rows.duplicated().sum() < 20  # so each worker had random numbers of its own


def test_nothing_is_written_if_dask_gives_up_on_a_block(job, tmp_path):
    # A kill from outside may find the worker idle, which Dask does not count as a failure.
    class DiesOnEveryBlock(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **details):
            if finish == "executing" and key.startswith("release"):
                os._exit(1)

    with cluster(allowed_failures=0) as client:
        client.register_plugin(DiesOnEveryBlock())
        with pytest.raises(ConnectionError):
            attrveil.release(**job, scheduler=client.scheduler.address)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_linked_people_are_drawn_on_local_workers():
    table = panel(1_700)
    result = attrveil.release(
        table, hide="sex", group="person", new_row_counts=True, block_size=400, workers=1
    )
    ages = result.released.groupby("person").age.first()[result.keys.released_person]
    assert result.blocks.count == 5 and len(ages) == 1_700
    assert np.corrcoef(ages, table.groupby("person").age.first()[result.keys.person])[0, 1] > 0.5
