"""Where log lines go. Every handler here removes secrets."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posesweep.platform.secrets import redact


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def timestamped() -> logging.Formatter:
    return RedactingFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("posesweep")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()


def log_file(path: Path) -> logging.Handler:
    """The driver's events, and whatever the trials print."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(timestamped())
    return handler
