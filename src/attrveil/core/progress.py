"""Progress of long work. The library announces it; only a caller that listens shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    """Announce `total` steps of work; call the yielded function with the steps just done."""
    listener = _listener.get()
    if listener is None:
        yield lambda steps: None
        return
    with listener(label, total) as advance:
        yield advance
