"""The Ray cluster: a private one on this machine, or the one that RAY_ADDRESS names."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posesweep.platform.config import Resources
from posesweep.platform.environment import environment
from posesweep.platform.errors import UsageError
from posesweep.platform.storage.folder import Stored, is_present, probe

logger = logging.getLogger(__name__)


_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray on loopback on every system.
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}


@dataclass(frozen=True)
class Cluster:
    embedded: bool

    @property
    def worker_environment(self) -> dict[str, str]:
        """Tasks get the user's home back, with its model caches; and on a shared cluster they download nothing."""
        return {"HOME": str(Path.home())} if self.embedded else {"HF_HUB_OFFLINE": "1"}

    def nodes(self) -> dict[str, dict[str, float]]:
        """The resources of each living node, by its id."""
        import ray

        return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

    def on_every_node[T](self, function: Callable[..., T], *arguments: Any) -> dict[str, T | Exception]:
        """What `function` returns or raises on each node, by the node's address and id."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        task = ray.remote(num_cpus=0, max_retries=0)(function)
        calls = {
            f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})": task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(*arguments)
            for node in ray.nodes()
            if node["Alive"]
        }
        results: dict[str, T | Exception] = {}
        for node, call in calls.items():
            try:
                results[node] = ray.get(call, timeout=600)
            except ray.exceptions.RayError as error:
                results[node] = error
        return results

    def check_storage(self, storage: Stored) -> None:
        """Refuse storage that cannot be written, and a folder that the other nodes do not see."""
        with probe(storage) as file:
            if storage.remote or len(self.nodes()) == 1:
                return
            blind = [node for node, seen in self.on_every_node(is_present, file).items() if seen is False]
        if blind:
            raise UsageError(
                f"storage: node {blind[0]} does not see {storage.location}. "
                "Set storage.url, or POSESWEEP_STORAGE on the cluster, to a shared folder or an s3:// URL."
            )

    def check(self, resources: Resources) -> None:
        """Refuse a request that this cluster can never meet."""
        nodes = list(self.nodes().values())
        if trials_that_fit(nodes, resources):
            return
        from posesweep.platform.execution.autoscaler import could_be_added

        wanted = f"{resources.workers} worker(s) with {resources.cpus:g} CPU and {resources.gpus:g} GPU each"
        if not self.embedded and (resources.wait_for_nodes or could_be_added(resources)):
            logger.warning("A trial needs %s. Waiting for the cluster to add nodes.", wanted)
            return
        cpus, gpus = (sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
        place = "this machine has" if self.embedded else f"the cluster's {len(nodes)} node(s) have"
        ending = "" if self.embedded else ", and no autoscaler can add what it lacks"
        raise UsageError(f"resources: a trial needs {wanted}, but {place} {cpus:g} CPU and {gpus:g} GPU{ending}.")


def trials_that_fit(nodes: list[dict[str, float]], resources: Resources) -> int:
    def workers(node: Mapping[str, float]) -> int:
        by_cpu = int(node.get("CPU", 0) / resources.cpus + 1e-6)
        if not resources.gpus:
            return by_cpu
        return min(by_cpu, int(node.get("GPU", 0)) * int(1 / resources.gpus + 1e-6))  # A share cannot span two GPUs.

    return sum(map(workers, nodes)) // resources.workers


def current_node() -> str:
    import ray

    return str(ray.get_runtime_context().get_node_id())


def is_shared() -> bool:
    """Whether trials will run on a cluster that this process does not start."""
    started = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return started or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def connect() -> Iterator[Cluster]:
    """Attach to the cluster at RAY_ADDRESS, or start one that listens on loopback only and contacts nothing."""
    address, embedded = os.environ.get("RAY_ADDRESS"), not is_shared()
    with ExitStack() as stack:
        if embedded:
            stack.enter_context(environment(_PRIVATE))
        import ray

        if ray.is_initialized():  # A program that started Ray itself keeps it.
            yield Cluster(embedded=False)
            return
        stack.callback(logging.getLogger("ray").setLevel, logging.getLogger("ray").level)
        if embedded:
            _start_private_cluster(stack)
        else:
            try:
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
            except (ConnectionError, ray.exceptions.AuthenticationError) as error:
                raise UsageError(f"The Ray cluster at RAY_ADDRESS={address} cannot be joined: {error}") from error
        # Raylets' messages are printed even with log_to_driver off, and repeated ones only at shutdown.
        stack.callback(setattr, ray._private.worker, "_worker_logs_enabled", True)
        ray._private.worker._worker_logs_enabled = False
        stack.callback(ray.shutdown)
        for name in ("ray", "ray.tune", "ray.train"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        yield Cluster(embedded)


def _start_private_cluster(stack: ExitStack) -> None:
    import ray

    # Ray's sockets lie below this folder, and their paths are limited to about 100 bytes.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ps-", dir=short, ignore_cleanup_errors=True)))
    # A head without this file asks the cloud metadata addresses where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # Read at import, which may have come before us.
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        # For the life of the process, as Ray caches its token: one kept in the private home would be gone next time.
        own = Path.home() / ".ray" / "auth_token"
        os.environ["RAY_AUTH_TOKEN"] = own.read_text().strip() if own.exists() else secrets.token_hex(32)
    with environment({"HOME": str(home)}):
        ray.init(
            "local",
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            object_store_memory=200 * 2**20,
            _temp_dir=str(home),
        )
