"""Against a real scheduler and two worker processes on 127.0.0.1, with the dashboard off."""

import os
import re
import shlex
import socket
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from dask_cluster import after_the_first_step, cluster
from PIL import Image

from attrveil.core.errors import InputError
from attrveil.study import executors
from attrveil.study.runner import run_study

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
START_METHOD = "distributed.worker.multiprocessing-method"


@pytest.fixture(scope="module", autouse=True)
def forked_workers(forkserver):
    with dask.config.set({START_METHOD: "forkserver"}):
        yield


@pytest.fixture(scope="module")
def client(forked_workers):
    with cluster(allowed_failures=1) as client:
        yield client


def after_the_first_job(action):
    return after_the_first_step(lambda label, total: label.startswith("Running"), action)


def kill_a_worker(client):
    """One of this module's own cluster. Its nanny starts it again."""
    psutil.Process(min(client.run(os.getpid).values())).kill()


# First, because the shared cluster opens new ports whenever it restarts a killed worker.
def test_local_workers_listen_on_loopback_only(unbroken, spec_with, tmp_path):
    def listeners():
        me = psutil.Process()
        return {
            connection.laddr
            for process in (me, *me.children(recursive=True))
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }

    spec, before = spec_with(("[0, 0.64]", "[0.64]"), ("[0, 1]", "[1]")), listeners()
    with after_the_first_job(listeners) as during:
        result = run_study(spec, tmp_path / "out", workers=1, device="cpu")
    assert result.rows == unbroken.rows[-2:]
    assert {address.ip for address in during[0] - before} == {"127.0.0.1"}
    assert not (during[0] - before) & listeners()


def test_dask_gives_the_local_table_and_moves_the_data_once(client, folder, unbroken, tmp_path):
    result = run_study(
        folder / "spec.toml", tmp_path, scheduler=client.scheduler.address, device="cpu"
    )
    assert result.rows == unbroken.rows
    assert (tmp_path / "results.csv").read_bytes() == (folder / "unbroken/results.csv").read_bytes()
    for log in client.run(lambda dask_worker: list(dask_worker.state.log)).values():
        arrived = [key.split("-")[0] for key, event, *_ in log if event == "put-in-memory"]
        assert (arrived.count("Inputs"), arrived.count("PairLabels")) == (1, 1)
        assert "run_job" in arrived


def test_images_are_embedded_on_the_workers(client, tmp_path, monkeypatch):
    import transformers as t

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    with torch.random.fork_rng(devices=[]):
        t.ViTModel(t.ViTConfig(**sizes, image_size=16)).save_pretrained(tmp_path / "vit")
    t.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(tmp_path / "vit")
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(200, 3))
    for number, colour in enumerate(labels):
        pixels = rng.integers(100, size=(16, 16, 3)) + 150 * colour
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{number}.png")
    table = pd.DataFrame(labels, columns=list("ypq")).assign(file=[f"{n}.png" for n in range(200)])
    table.to_csv(tmp_path / "faces.csv", index=False)
    inputs = 'data = "faces.csv", images = ".", image_column = "file", keep = "y", hide = "p"'
    (tmp_path / "spec.toml").write_text(
        'protocols = ["paper"]\nmeasure_fr = false\nhiders = [{method = "linear"}]\n'
        f'datasets = [{{{inputs}, backbone = "vit"}}, '
        f'{{{inputs}, name = "pixels", backbone = "none", input_size = 16}}]'
    )
    monkeypatch.setattr("attrveil.inputs.embedding._load_encoder", None)  # in this process only
    result = run_study(tmp_path / "spec.toml", tmp_path / "out", scheduler=client.scheduler.address)
    assert result.failures == ()
    assert [row["baseline_target_accuracy"] > 0.9 for row in result.rows] == [True, True]


def test_an_error_outside_a_trial_is_returned_with_its_call(client):
    with executors.open_executor(None, client.scheduler.address, "cpu") as executor:
        results = dict(executor.run(int, [("1",), ("x",)]))
    assert results[0] == 1
    assert isinstance(results[1], ValueError)


def test_killing_a_worker_loses_nothing(client, folder, unbroken, tmp_path):
    with after_the_first_job(lambda: kill_a_worker(client)) as done:
        result = run_study(
            folder / "spec.toml", tmp_path, scheduler=client.scheduler.address, device="cpu"
        )
    assert done
    assert result.rows == unbroken.rows


def test_a_job_that_kills_every_worker_fails_alone(client):
    def product(factor, values):
        if factor == 0:
            os._exit(1)
        time.sleep(0.1)
        return factor * int(values.sum())

    values, executor = np.arange(4), executors.DaskExecutor(client, torch.device("cpu"), ())
    (_, poisoned), *others = sorted(
        executor.run(product, [(factor, values) for factor in range(8)])
    )
    assert isinstance(poisoned, distributed.KilledWorker)
    assert others == [(factor, 6 * factor) for factor in range(1, 8)]


def stop_a_worker_for_good(executor):
    executor.client.retire_workers([min(executor.client.nthreads())], close_workers=True)


def test_a_local_worker_that_never_returns_does_not_hold_up_the_end(monkeypatch):
    monkeypatch.setattr("attrveil.cluster._RESTART_SECONDS", 1)
    with executors.open_executor(2, None, "cpu") as executor:
        stop_a_worker_for_good(executor)
        assert dict(executor.run(abs, [(-1,), (-2,)])) == {0: 1, 1: 2}
        assert len(executor.client.nthreads()) == 1


def test_a_study_whose_local_workers_are_all_gone_stops_and_says_so(monkeypatch):
    monkeypatch.setattr("attrveil.cluster._RESTART_SECONDS", 1)
    with (
        dask.config.set({START_METHOD: "spawn"}),  # once, as users' workers start
        pytest.raises(ConnectionError, match="Every Dask worker stopped"),
        executors.open_executor(1, None, "cpu") as executor,
    ):
        stop_a_worker_for_good(executor)
        list(executor.run(abs, [(-1,), (-2,)]))


def test_the_manuals_recipes_keep_every_web_server_on_loopback():
    """Dask serves HTTP on all interfaces by default, even with --no-dashboard."""
    from distributed.cli import dask_scheduler, dask_worker

    page = (Path(__file__).parents[2] / "docs" / "studies.md").read_text()
    commands = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    recipes = re.findall(r"^dask (\w+) (.*)", page.replace("\\\n", ""), re.MULTILINE)
    assert {name for name, _ in recipes} == set(commands)
    for name, line in recipes:
        options = commands[name].make_context(name, shlex.split(line, comments=True)).params
        assert options["dashboard_address"].startswith("127.0.0.1:")
        assert options["host"]
    slurm = page[page.index("SLURMCluster(") :]
    assert '"dashboard_address": "127.0.0.1:0"' in slurm
    assert '"--dashboard-address", "127.0.0.1:0"' in slurm


def test_each_local_worker_gets_one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")

    def gpus(device):
        return [
            environment.get("CUDA_VISIBLE_DEVICES")
            for environment in executors.worker_environments(3, device)
        ]

    assert gpus("cuda") == ["4", "6", "4"]
    assert gpus("cuda:1") == ["6"] * 3
    assert gpus("cpu") == [None] * 3


def test_bad_cluster_options_are_refused(folder, tmp_path):
    spec = folder / "spec.toml"
    with pytest.raises(InputError, match="from 1 to"):
        run_study(spec, tmp_path, workers=0)
    with socket.socket() as unanswered:  # ours, bound but not listening
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(InputError, match="not both"):
            run_study(spec, tmp_path, workers=1, scheduler=address)
        quickly = dask.config.set({"distributed.comm.timeouts.connect": "200ms"})
        with quickly, pytest.raises(InputError, match="No Dask scheduler answers"):
            run_study(spec, tmp_path, scheduler=address)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_gpu_workers_give_the_table_of_one_gpu_process(folder, tmp_path):
    here = run_study(folder / "spec.toml", tmp_path / "here", device="cuda")
    there = run_study(folder / "spec.toml", tmp_path / "there", workers=2, device="cuda")
    assert not here.failed
    assert there.rows == here.rows
