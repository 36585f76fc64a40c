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

from posesweep.experiments.inputs import checked_spec
from posesweep.experiments.provenance import code_version
from posesweep.experiments.spec import POSE_TRANSFER, Source, Spec
from posesweep.platform.config import StorageConfig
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
    spec = checked_spec(_with_data(source), "sweep" if source.content.get("search") else "train") if source else None
    storage = Stored(str(workspace.storage(spec.study.storage if spec else StorageConfig()).url))
    checks = [_check("driver", "ledger", lambda: _ledger(workspace))]
    with connect() as cluster, ExitStack() as stack:
        probes: list[Stored] = []

        def writable() -> str:
            probes.append(stack.enter_context(probe(storage)))
            return storage.location

        checks.append(_check("driver", "storage", writable))
        if spec:
            checks.append(_check("driver", "resources", lambda: _resources(cluster, spec)))
        needs = _Needs(
            _versions(),
            {node: resources.get("GPU", 0) for node, resources in cluster.nodes().items()},
            storage,
            probes[0] if probes else None,
            os.environ["MLFLOW_TRACKING_URI"] if workspace.tracking_server else None,
            *_inputs(source, spec, cluster, storage),
        )
        for node, found in cluster.on_every_node(_examine_node, needs, cluster.worker_environment).items():
            failed = [{"check": "node", "ok": False, "detail": redact(str(found))[-300:]}]
            checks += [{**check, "node": node} for check in (failed if isinstance(found, Exception) else found)]
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def _with_data(source: Source) -> Source:
    """A spec whose data is still to come can be examined for all else."""
    lacks_data = source.content.get("task", POSE_TRANSFER) == POSE_TRANSFER and not source.content.get("data")
    return Source(source.stem, {**source.content, "data": "."}) if lacks_data else source


def _inputs(
    source: Source | None, spec: Spec | None, cluster: Cluster, storage: Stored
) -> tuple[str | None, str | None, list[str]]:
    if source is None or spec is None or spec.study.task != POSE_TRANSFER:
        return None, None, []
    from posesweep.experiments import pose_transfer, staging

    config, networks = pose_transfer.config_of(spec), pose_transfer.networks(spec)
    staged = staging.default_weights_folder(storage.location)
    uses_staged = not cluster.embedded or staging.has_weights(staged, networks)
    data = config.data if source.content.get("data") not in (None, pose_transfer.DEMO_DATA) else None
    return data, config.weights or (staged.location if uses_staged else None), networks


def _check(node: str, name: str, test: Callable[[], str]) -> Check:
    try:
        ok, detail = True, test()
    except Exception as error:  # Whatever goes wrong is the finding.
        ok, detail = False, str(error)
    return {"node": node, "check": name, "ok": ok, "detail": redact(detail)}


def _ledger(workspace: Workspace) -> str:
    place = "PostgreSQL" if workspace.ledger_url else f"journal files in {workspace.root}"
    return f"{place}, {len(study_names(workspace))} studies"


def _resources(cluster: Cluster, spec: Spec) -> str:
    cluster.check(spec.study.resources)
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
    from posesweep.model.data.prepared import PreparedData

    data = PreparedData(fetch(str(needs.data)))
    return f"{data.manifest['dataset']}, fingerprint {data.fingerprint}"


def _weights(needs: _Needs) -> str:
    from posesweep.model.networks.weights import Weights

    for name in needs.networks:
        Weights(needs.weights, fetch).path(name)
    return ", ".join(needs.networks)
