"""Running the benchmark on Ray."""

from collections.abc import Callable, Mapping
from typing import Any

from posesweep.experiments import studies
from posesweep.experiments.reid.inputs import locate
from posesweep.experiments.reid.planning import plan_work
from posesweep.experiments.reid.reports import write_reports
from posesweep.experiments.results import study_result
from posesweep.experiments.spec import Source
from posesweep.platform.execution.cluster import is_shared
from posesweep.platform.status import Status
from posesweep.platform.storage.node_cache import fetch
from posesweep.platform.workspace import Workspace


def launch(
    source: Source,
    workspace: Workspace,
    watch: Callable[[Status], None] | None = None,
    origin: Mapping[str, str] | None = None,
    stored_code: str | None = None,
) -> dict[str, Any]:
    """The spec may change between launches: finished work is recognised by its hash, and the table shows this grid."""
    spec = locate(source.content, workspace, fetch, shared=is_shared())
    name, content = spec.name or source.stem, spec.model_dump(mode="json")

    def conclude(status: Status) -> None:
        write_reports(study_result(workspace, status), content, workspace.study(name) / "results")

    with studies.opened(workspace, name, "reid") as ledger:
        plan = ledger.plan() or studies.new_plan(name, "reid", spec, workspace, origin)
        work = plan_work(spec, fetch, plan.trial_location)
        stages = [stage for stage in work.stages.values() if stage.items]
        plan = plan.model_copy(update={"stages": stages, "notes": work.notes, "tags": plan.tags | work.tags})
        return studies.drive(workspace, ledger, lambda: plan, spec, content, stored_code, watch, conclude)
