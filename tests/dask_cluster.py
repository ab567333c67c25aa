"""A real scheduler and two worker processes on 127.0.0.1, with the dashboard off."""

from contextlib import contextmanager, suppress

import pytest

from attrveil.core.runtime import listening


@contextmanager
def cluster(**scheduler):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, **scheduler},
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client
        with suppress(TimeoutError):  # one may still be restarting, or may never
            client.wait_for_workers(2, timeout=20)


@contextmanager
def after_the_first_step(is_watched, action):
    """Acts once, in the progress whose label and total are watched. Yields a list of the result."""
    done = []

    def advance(steps):
        if not done:
            done.append(action())

    @contextmanager
    def listener(label, total):
        yield advance if is_watched(label, total) else lambda steps: None

    with listening(listener):
        yield done
