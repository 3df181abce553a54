"""Loops that run until told to stop."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def threads(
    loops: Sequence[Callable[[threading.Event], None]], wake: Callable[[], None] = lambda: None
) -> Iterator[None]:
    stop = threading.Event()
    running = [threading.Thread(target=loop, args=(stop,)) for loop in loops]
    for thread in running:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        wake()
        for thread in running:
            thread.join()
