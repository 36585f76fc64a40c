"""Turning a spec into a study's plan, and driving it from this process."""

import logging
import sys
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from posesweep.experiments.inputs import Inputs, locate_inputs
from posesweep.experiments.logs import log_file, logging_to
from posesweep.experiments.provenance import code_version, origin_tags
from posesweep.experiments.results import study_result, write_winner
from posesweep.experiments.spec import Source, named_modules
from posesweep.experiments.spec_files import apply_overrides
from posesweep.platform.errors import UsageError
from posesweep.platform.execution.cluster import connect, is_shared
from posesweep.platform.plan import Plan, Stage
from posesweep.platform.search.ledger import driving, reading
from posesweep.platform.status import Status, status_of
from posesweep.platform.storage.code import code_hash, user_code
from posesweep.platform.storage.folder import Stored
from posesweep.platform.storage.node_cache import fetch
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)


def launch(
    source: Source,
    kind: str,
    workspace: Workspace,
    watch: Callable[[Status], None] | None = None,
    origin: Mapping[str, str] | None = None,
    stored_code: str | None = None,
) -> dict[str, Any]:
    """Start the study, or continue the one of the same name, and run it until it ends or is stopped."""
    inputs = locate_inputs(source, kind, workspace, fetch, shared=is_shared())
    if workspace.local_run(inputs.name).exists():
        raise UsageError(f"name: {inputs.name} is a local run in this workspace. Give another name=.")
    with driving(workspace, inputs.name) as ledger, logging_to(log_file(workspace.log(inputs.name))):
        stored = ledger.plan()
        if stored:
            inputs.refuse_changes(stored.spec, stored.stages[0].data_fingerprint)
            if kind == "train" and status_of(ledger, stored, running=False).state == "finished":
                logger.warning(
                    "%s has finished already, so nothing is trained. Give a new name= to train again.", stored.name
                )
                stored_code = stored.code
        storage = stored.storage if stored else workspace.storage(inputs.spec.study.storage)
        with connect() as cluster:
            from posesweep.platform.driver import Driver

            cluster.check(inputs.spec.study.resources)
            cluster.check_storage(Stored(str(storage.url)))
            plan = stored or _new_plan(inputs.measured(fetch), kind, workspace, origin or origin_tags())
            plan = _for_this_launch(plan, inputs, stored_code)
            version = code_version()
            if version != plan.code_version:
                logger.warning("%s was started by posesweep %s, and this is %s.", plan.name, plan.code_version, version)
            logger.info("%s %s.", "Continuing" if stored else "Starting", plan.name)
            status = Driver(workspace, ledger, plan, cluster, version, watch).run(partial(write_winner, workspace))
    return study_result(workspace, status)


def resume(
    name: str, overrides: Mapping[str, Any], workspace: Workspace, watch: Callable[[Status], None] | None = None
) -> dict[str, Any]:
    """Continue with the spec and the copy of the user's code that the study holds."""
    with reading(workspace, name) as (_, plan):
        if plan.code:
            sys.path.insert(0, str(fetch(plan.code)))
    content = apply_overrides(plan.spec, {**overrides, "name": name})
    return launch(Source(name, content), plan.kind, workspace, watch, stored_code=plan.code)


def _new_plan(inputs: Inputs, kind: str, workspace: Workspace, origin: Mapping[str, str]) -> Plan:
    spec = inputs.spec
    stage = Stage(
        name="search" if kind == "sweep" else "train",
        task=spec.task,
        config={key: value for key, value in spec.values.items() if key not in inputs.location_keys},
        items=[] if kind == "sweep" else [{}],
        data_fingerprint=inputs.fingerprint,
        always_ray_train=kind == "train",
    )
    return Plan(
        name=inputs.name,
        uid=uuid.uuid4().hex,
        kind=kind,
        stages=[stage],
        storage=workspace.storage(spec.study.storage),
        experiment=spec.study.experiment,
        tags={**origin, **inputs.tags},
        code_version=code_version(),
        baselines=inputs.floors,
    )


def _for_this_launch(plan: Plan, inputs: Inputs, code: str | None) -> Plan:
    """Fill in what may differ from launch to launch."""
    study = inputs.spec.study
    if code is None and (files := user_code(named_modules(inputs.spec.content()))):
        code = f"{plan.location}/code/{code_hash(files)}"
        if code != plan.code:
            Stored(code).upload_all(files)
            if plan.code:
                logger.warning(
                    "Your code has changed since %s last ran. Trials use the new code from now on.", plan.name
                )
    changes = {"resources": study.resources, "locations": inputs.locations, "search": study.search}
    stage = plan.stages[0].model_copy(update=changes | {"trials": study.trials if study.search else 0})
    storage = study.storage.model_copy(update={"url": plan.storage.url})
    spec, tags = {**inputs.spec.content(), "storage": storage.model_dump()}, plan.tags | study.tags
    return plan.model_copy(update={"stages": [stage], "storage": storage, "code": code, "spec": spec, "tags": tags})
