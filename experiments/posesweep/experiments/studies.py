"""Turning a spec into a study's plan, and driving it from this process."""

import logging
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from posesweep.experiments.grids import GRID_KINDS
from posesweep.experiments.inputs import Inputs, locate_inputs
from posesweep.experiments.logs import log_file, logging_to
from posesweep.experiments.provenance import code_version, origin_tags
from posesweep.experiments.results import study_result, write_winner
from posesweep.experiments.spec import RunSettings, Source, named_modules
from posesweep.experiments.spec_files import apply_overrides
from posesweep.experiments.sweep_stages import fill, sweep_stages
from posesweep.platform.errors import NoSuchStudyError, UsageError
from posesweep.platform.execution.cluster import connect, is_shared
from posesweep.platform.plan import Item, Plan, Stage
from posesweep.platform.search.ledger import StoredLedger, driving, reading
from posesweep.platform.search.warm_start import earlier_trials
from posesweep.platform.status import Status, status_of
from posesweep.platform.storage.code import code_hash, user_code
from posesweep.platform.storage.folder import Stored
from posesweep.platform.storage.node_cache import fetch
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

Watch = Callable[[Status], None] | None


def launch(
    source: Source,
    kind: str,
    workspace: Workspace,
    watch: Watch = None,
    origin: Mapping[str, str] | None = None,
    stored_code: str | None = None,
) -> dict[str, Any]:
    """Start the study, or continue the one of the same name, and run it until it ends or is stopped."""
    if kind in GRID_KINDS:
        from posesweep.experiments import grid_runs

        return grid_runs.launch(source, kind, workspace, watch, origin, stored_code)
    source = _with_stored_defaults(source, workspace) if kind == "sweep" else source
    inputs = locate_inputs(source, kind, workspace, fetch, shared=is_shared())
    study = inputs.spec.study
    with opened(workspace, inputs.name, kind) as ledger:
        if stored := ledger.plan():
            inputs.refuse_changes(stored.spec, stored.stages[0].data_fingerprint)
            if kind == "train" and status_of(ledger, stored, running=False).state == "finished":
                logger.warning(
                    "%s has finished already, so nothing is trained. Give a new name= to train again.", stored.name
                )
                stored_code = stored.code

        def planned() -> Plan:
            plan = stored or _first_plan(new_plan(inputs.name, kind, study, workspace, origin), inputs, workspace)
            changes = {
                "resources": study.resources,
                "locations": plan.stages[0].locations | inputs.locations,
                "search": study.search,
            }
            stage = plan.stages[0].model_copy(update=changes | {"trials": study.trials if study.search else 0})
            stages = sweep_stages(stage, inputs.spec, plan.stages) if study.search else [stage]
            plan = plan.model_copy(update={"stages": stages})
            if stored and stored.kept_trials < min(plan.kept_trials, ledger.completed(stage)):
                kept = stored.kept_trials
                raise UsageError(
                    f"search.confirm.best: {plan.name} has kept only its best {kept}, so give at most that."
                )
            return plan

        def conclude(status: Status) -> None:
            write_winner(workspace, status)
            if kind == "sweep" and status.state == "finished":
                from posesweep.experiments.report import write_study_report

                write_study_report(workspace, ledger, status)

        return drive(workspace, ledger, planned, study, inputs.spec.content(), stored_code, watch, conclude)


def _with_stored_defaults(source: Source, workspace: Workspace) -> Source:
    """A sweep that exists goes on as it began in whatever its spec leaves open, though a release changes a default."""
    search, name = source.content.get("search"), str(source.content.get("name") or source.stem)
    with suppress(NoSuchStudyError), reading(workspace, name) as (_, plan):
        if isinstance(search, dict) and (stored := plan.stages[0].search):
            parts = stored.model_dump(mode="json", include={"sampler", "pruner", "confirm"})
            merged = {
                key: part | search.get(key, {}) for key, part in parts.items() if isinstance(search.get(key, {}), dict)
            }
            return Source(source.stem, source.content | {"search": search | merged})
    return source


def resume(name: str, overrides: Mapping[str, Any], workspace: Workspace, watch: Watch = None) -> dict[str, Any]:
    """Continue with the spec and the copy of the user's code that the study holds."""
    with reading(workspace, name) as (_, plan):
        if plan.code:
            sys.path.insert(0, str(fetch(plan.code)))
    content = apply_overrides(plan.spec, {**overrides, "name": name})
    return launch(Source(name, content), plan.kind, workspace, watch, stored_code=plan.code)


@contextmanager
def opened(workspace: Workspace, name: str, kind: str) -> Iterator[StoredLedger]:
    """The study's ledger, locked, with its log file open."""
    if workspace.local_run(name).exists():
        raise UsageError(f"name: {name} is a local run in this workspace. Give another name=.")
    with driving(workspace, name) as ledger, logging_to(log_file(workspace.log(name))):
        if (stored := ledger.plan()) and stored.kind != kind:
            raise UsageError(f"name: {name} is a {stored.kind} study. Give another name=.")
        yield ledger


def new_plan(
    name: str, kind: str, settings: RunSettings, workspace: Workspace, origin: Mapping[str, str] | None
) -> Plan:
    return Plan(
        name=name,
        uid=uuid.uuid4().hex,
        kind=kind,
        stages=[],
        storage=workspace.storage(settings.storage),
        experiment=settings.experiment,
        tags=dict(origin or origin_tags()),
        code_version=code_version(),
    )


def drive(
    workspace: Workspace,
    ledger: StoredLedger,
    planned: Callable[[], Plan],
    settings: RunSettings,
    content: dict[str, Any],
    stored_code: str | None,
    watch: Watch,
    conclude: Callable[[Status], None],
) -> dict[str, Any]:
    """`planned` is called only once the cluster has passed its checks, since it may take a while."""
    stored, began = ledger.plan(), time.monotonic()
    url = (stored.storage if stored else workspace.storage(settings.storage)).url
    if settings.storage.url not in (None, url):
        raise UsageError(f"storage.url: {ledger.name} lies in {url}, and cannot move. Give a new name=.")
    storage = settings.storage.model_copy(update={"url": url})
    with connect() as cluster:
        from posesweep.platform.driver import Driver

        cluster.check(settings.resources)
        cluster.check_storage(Stored(str(url)))
        plan, version = planned(), code_version()
        changes = {
            "storage": storage,
            "spec": content | {"storage": storage.model_dump()},
            "tags": plan.tags | settings.tags,
        }
        plan = plan.model_copy(update=changes | {"code": stored_code or _copy_user_code(plan, content)})
        if version != plan.code_version:
            logger.warning("%s was started by posesweep %s, and this is %s.", plan.name, plan.code_version, version)
        logger.info("%s %s.", "Continuing" if stored else "Starting", plan.name)
        status = Driver(workspace, ledger, plan, cluster, version, watch, began).run(
            conclude, fill if plan.kind == "sweep" else None
        )
    return study_result(workspace, status)


def first_stage(kind: str, inputs: Inputs) -> Stage:
    return Stage(
        name="search" if kind == "sweep" else "train",
        task=inputs.spec.task,
        config={key: value for key, value in inputs.spec.values.items() if key not in inputs.location_keys},
        items=[] if kind == "sweep" else [Item()],
        data_fingerprint=inputs.fingerprint,
        always_ray_train=kind == "train",
    )


def _first_plan(plan: Plan, inputs: Inputs, workspace: Workspace) -> Plan:
    search = inputs.spec.study.search
    earlier, inputs = earlier_trials(search, workspace) if search else [], inputs.measured(fetch)
    stage = first_stage(plan.kind, inputs).model_copy(update={"earlier": earlier})
    return plan.model_copy(update={"stages": [stage], "tags": plan.tags | inputs.tags, "baselines": inputs.floors})


def _copy_user_code(plan: Plan, content: dict[str, Any]) -> str | None:
    if not (files := user_code(named_modules(content))):
        return None
    location = f"{plan.location}/code/{code_hash(files)}"
    if location != plan.code:
        Stored(location).upload_all(files)
        if plan.code:
            logger.warning("Your code has changed since %s last ran. Trials use the new code from now on.", plan.name)
    return location
