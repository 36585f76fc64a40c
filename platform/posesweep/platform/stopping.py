"""Turning Ctrl-C, SIGTERM and a closed terminal into a request to stop, so that work is saved first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop_signals(handle: Callable[[str], None]) -> Iterator[None]:
    """`handle` gets the signal's name. Outside the main thread, signals are left to the program."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)  # nohup ignores it.
    numbers = (signal.SIGINT, signal.SIGTERM, *hang_up) if in_main_thread else ()
    before = {number: signal.signal(number, lambda got, _: handle(signal.Signals(got).name)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
