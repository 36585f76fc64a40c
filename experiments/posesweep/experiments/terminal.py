"""What every command shares: its output streams, the live table, and how faults become exit codes."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from posesweep.experiments import display
from posesweep.experiments.logs import RedactingFormatter, logging_to
from posesweep.model.errors import InputError
from posesweep.platform.errors import ServiceError, UsageError
from posesweep.platform.secrets import redact

if TYPE_CHECKING:
    from posesweep.platform.status import Status


def exit_code(error: BaseException) -> int | None:
    """For a fault that needs a message but no traceback."""
    if isinstance(error, InputError | UsageError | FileNotFoundError | PermissionError | NotADirectoryError):
        return 2
    return 1 if isinstance(error, ServiceError | OSError) else None


def study_exit_code(result: Mapping[str, Any]) -> int:
    if result.get("state") == "stopped":
        return 130 if result["reason"] == "SIGINT" else 143
    return int(result.get("state") == "failed")


class _ConsoleHandler(logging.Handler):
    """Through the console, so that lines appear above a live table."""

    def __init__(self, console: Console) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(RedactingFormatter())
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # A study saves its work after its terminal has closed.
            self._console.print(Text(self.format(record), style), soft_wrap=True)


class Terminal:
    def __init__(self, as_json: bool, stack: ExitStack) -> None:
        self.as_json, self.stdout, self._stack = as_json, sys.stdout, stack
        self._errors = Console(stderr=True)
        self._handler = _ConsoleHandler(self._errors)
        self._live: Live | None = None
        stack.enter_context(logging_to(self._handler))
        stack.enter_context(redirect_stdout(sys.stderr))  # Whatever libraries print stays out of the result.

    def watch(self, status: "Status") -> None:
        if not self._errors.is_terminal:
            return
        if self._live is None:
            self._handler.setLevel(logging.WARNING)  # The table says the rest.
            self._live = self._stack.enter_context(Live(console=self._errors, transient=True, auto_refresh=False))
        with suppress(OSError):
            self._live.update(display.progress(status.to_json(), self._errors.height), refresh=True)

    def show(self, result: Mapping[str, Any], render: Callable[[], RenderableType], *lines: str) -> None:
        if self._live:
            self._live.stop()
        if self.as_json:
            print(json.dumps(result, indent=1), file=self.stdout)
            return
        console = Console(file=self.stdout)
        if not console.is_terminal:
            console.width = 160
        console.print(render(), crop=False)
        for line in lines:
            print(line, file=self.stdout)


@contextmanager
def command(as_json: bool) -> Iterator[Terminal]:
    try:
        with ExitStack() as stack:
            yield Terminal(as_json, stack)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except BrokenPipeError:  # As in `posesweep logs NAME | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except Exception as error:
        if (code := exit_code(error)) is None:
            raise
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        raise SystemExit(code) from None
