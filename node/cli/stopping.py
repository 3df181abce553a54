"""Running until Ctrl-C, or until a supervisor says to stop."""

import signal
import threading
from collections.abc import Callable


def stop_signal() -> Callable[[], None]:
    """From now on those signals end nothing by themselves. The result waits for one."""
    stop = threading.Event()
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, lambda *_: stop.set())

    def wait() -> None:
        while not stop.wait(1):  # a signal that another thread receives does not end a wait
            pass

    return wait
