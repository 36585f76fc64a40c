"""The actor that carries messages between workers and the driver. It keeps no state, and dies with the driver."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from posesweep.platform.execution.cluster import current_node


class Switchboard:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._unread: list[tuple[int, Any]] = []
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._arrived = asyncio.Event()

    async def ask(self, message: Any) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._unread.append((number, message))
        self._arrived.set()
        return await answer

    async def exchange(self, answers: dict[int, Any], wait: float) -> list[tuple[int, Any]]:
        """Deliver the driver's answers, and return the next messages, waiting up to `wait` seconds for one."""
        for number, answer in answers.items():
            self._waiting.pop(number).set_result(answer)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), wait)
        self._arrived.clear()
        messages, self._unread = self._unread, []
        return messages


def start_switchboard() -> Any:
    """On the driver's node, so that no pre-empted worker takes it along."""
    here = NodeAffinitySchedulingStrategy(current_node(), soft=False)
    return ray.remote(Switchboard).options(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here).remote()
