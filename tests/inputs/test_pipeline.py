import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from attrveil.inputs.encoders import pipelined

CPU = torch.device("cpu")


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def test_results_keep_their_order_when_later_batches_finish_first():
    def prepare(number):
        time.sleep(0.02 * (number % 2 == 0))
        return number

    assert list(pipelined(range(9), prepare, str, CPU)) == list("012345678")


@pytest.mark.parametrize(
    ("threads", "device", "workers"),
    [(1, "cpu", 1), (2, "cpu", 2), (8, "cpu", 4), (2, "cuda", 1)],
    indirect=["threads"],
)
def test_every_worker_encodes_while_one_more_batch_is_decoded(threads, device, workers):
    prepared, encoding, seen, changed = [], [], [], threading.Condition()

    def prepare(number):
        with changed:
            prepared.append(number)
            changed.notify_all()

    def encode(_):
        with changed:
            encoding.append(torch.get_num_threads())
            changed.notify_all()
            changed.wait_for(lambda: len(prepared) > workers <= len(encoding), timeout=10)
        time.sleep(0.05)
        seen.append((len(prepared), list(encoding)))

    results = pipelined(range(20), prepare, encode, torch.device(device))
    next(results)
    results.close()
    assert seen[0] == (workers + 1, [threads // workers] * workers)
    assert len(prepared) == workers + 1


@pytest.mark.parametrize("threads", [2], indirect=True)
def test_an_error_arrives_in_its_turn_and_the_thread_count_is_restored(threads):
    results = pipelined("12x4", int, abs, CPU)
    assert (next(results), next(results)) == (1, 2)
    with pytest.raises(ValueError, match="'x'"):
        next(results)
    with ThreadPoolExecutor(1) as new:
        assert (torch.get_num_threads(), new.submit(torch.get_num_threads).result()) == (2, 2)
