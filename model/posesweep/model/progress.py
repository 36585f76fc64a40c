"""A sign of life from long work."""

import logging
import time

logger = logging.getLogger(__name__)


class Progress:
    """Call it as often as you like, with the numbers for `message`: it logs every ten seconds."""

    def __init__(self, message: str) -> None:
        self._message, self._last = message, time.monotonic()

    def __call__(self, *numbers: int) -> None:
        if time.monotonic() - self._last > 10:
            self._last = time.monotonic()
            logger.info(self._message, *numbers)
