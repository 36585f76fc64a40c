"""`posesweep doctor`: whether every node has what a study needs. It trains nothing."""

import os
import platform
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import requests

from posesweep.experiments import staging
from posesweep.experiments.built_in import DEMO_DATA
from posesweep.experiments.provenance import code_version
from posesweep.experiments.spec import RunSettings, Source, names_built_in
from posesweep.model.config import absolute
from posesweep.model.data.prepared import PreparedData
from posesweep.model.networks.weights import Weights
from posesweep.platform.execution.cluster import Cluster, connect, current_node
from posesweep.platform.search.backends import study_names
from posesweep.platform.secrets import redact
from posesweep.platform.storage.folder import Stored, probe
from posesweep.platform.storage.node_cache import fetch, scratch_folder
from posesweep.platform.workspace import Workspace

Check = dict[str, Any]


@dataclass(frozen=True)
class _Needs:
    """What the driver expects of a node."""

    versions: dict[str, str]
    gpus: dict[str, float]
    storage: Stored
    probe: Stored | None
    tracking: str | None
    data: str | None
    weights: str | None
    networks: list[str]


def examine(source: Source | None, workspace: Workspace) -> dict[str, Any]:
    settings, networks = staging.needs_of(source, workspace) if source else (RunSettings(), [])
    storage = Stored(str(workspace.storage(settings.storage).url))
    checks = [_check("driver", "ledger", lambda: _ledger(workspace))]
    with connect() as cluster, ExitStack() as stack:
        probes: list[Stored] = []

        def writable() -> str:
            probes.append(stack.enter_context(probe(storage)))
            return storage.location

        checks.append(_check("driver", "storage", writable))
        checks.append(_check("driver", "resources", lambda: _resources(cluster, settings)))
        data, weights = _inputs(source, networks, cluster, storage)
        needs = _Needs(
            _versions(),
            {node: resources.get("GPU", 0) for node, resources in cluster.nodes().items()},
            storage,
            probes[0] if probes else None,
            os.environ["MLFLOW_TRACKING_URI"] if workspace.tracking_server else None,
            data,
            weights,
            networks,
        )
        for node, found in cluster.on_every_node(_examine_node, needs, cluster.worker_environment).items():
            failed = [{"check": "node", "ok": False, "detail": redact(str(found))[-300:]}]
            checks += [{**check, "node": node} for check in (failed if isinstance(found, Exception) else found)]
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def _inputs(source: Source | None, networks: list[str], cluster: Cluster, storage: Stored) -> list[str | None]:
    """Where the nodes will look for the data and for the weights."""
    if source is None or not names_built_in(source.content):
        return [None, None]
    data, weights = (source.content.get(key) for key in ("data", "weights"))
    staged = staging.default_weights_folder(storage.location)
    if not weights and (not cluster.embedded or staging.has_weights(staged, networks)):
        weights = staged.location
    return [absolute(location) if location not in (None, DEMO_DATA) else None for location in (data, weights)]


def _check(node: str, name: str, test: Callable[[], str]) -> Check:
    try:
        ok, detail = True, test()
    except Exception as error:  # Whatever goes wrong is the finding.
        ok, detail = False, str(error)
    return {"node": node, "check": name, "ok": ok, "detail": redact(detail)}


def _ledger(workspace: Workspace) -> str:
    place = "PostgreSQL" if workspace.ledger_url else f"journal files in {workspace.root}"
    return f"{place}, {len(study_names(workspace))} studies"


def _resources(cluster: Cluster, settings: RunSettings) -> str:
    cluster.check(settings.resources)
    return "a trial fits"


def _versions() -> dict[str, str]:
    libraries = {name: version(name).partition("+")[0] for name in ("ray", "torch", "timm", "numpy", "pydantic")}
    return {"python": platform.python_version(), "posesweep": code_version(), **libraries}


def _examine_node(needs: _Needs, environment: dict[str, str]) -> list[Check]:
    os.environ.update(environment)
    tests = {"versions": _same_versions, "devices": _devices, "storage": _storage, "tracking": _tracking}
    tests |= {"data": _data} if needs.data else {}
    tests |= {"weights": _weights} if needs.networks else {}
    return [_check("", name, partial(test, needs)) for name, test in tests.items()]


def _same_versions(needs: _Needs) -> str:
    own = _versions()
    if other := [f"{k} is {own[k]}, but {v} on the driver" for k, v in needs.versions.items() if own[k] != v]:
        raise ValueError("; ".join(other))
    return ", ".join(f"{name} {number}" for name, number in own.items())


def _devices(needs: _Needs) -> str:
    import torch

    offered, usable = needs.gpus[current_node()], torch.cuda.device_count() if torch.cuda.is_available() else 0
    if offered > usable:
        raise ValueError(f"Ray offers {offered:g} GPU here, but PyTorch can use {usable}")
    return ", ".join([f"{os.cpu_count()} CPU", *(torch.cuda.get_device_name(index) for index in range(usable))])


def _storage(needs: _Needs) -> str:
    if needs.probe is None or not needs.probe.exists():
        raise ValueError(f"this node does not see what the driver writes to {needs.storage.location}")
    with probe(needs.storage):
        return f"shared and writable; {shutil.disk_usage(scratch_folder()).free >> 30} GB of scratch"


def _tracking(needs: _Needs) -> str:
    if needs.tracking is None:
        return "no server: the driver writes to the store itself"
    requests.get(f"{needs.tracking.rstrip('/')}/version", timeout=10).raise_for_status()  # /health ignores the host.
    return needs.tracking


def _data(needs: _Needs) -> str:
    data = PreparedData(fetch(str(needs.data)))
    return f"{data.manifest['dataset']}, fingerprint {data.fingerprint}"


def _weights(needs: _Needs) -> str:
    for name in needs.networks:
        Weights(needs.weights, fetch).path(name)
    return ", ".join(needs.networks)
