"""`sweep --dry-run`: check a spec, and show what it would try and what that would cost. Nothing is stored."""

from typing import Any

from posesweep.experiments.estimate import estimate
from posesweep.experiments.inputs import Inputs, checked_spec, locate_inputs
from posesweep.experiments.spec import Source
from posesweep.experiments.studies import first_stage
from posesweep.experiments.sweep_stages import sweep_stages
from posesweep.platform.search.simulation import first_proposals
from posesweep.platform.search.warm_start import earlier_trials
from posesweep.platform.storage.node_cache import fetch
from posesweep.platform.workspace import Workspace

_SHOWN = 10


def preview(source: Source, workspace: Workspace | None) -> dict[str, Any]:
    """Without a workspace the spec is meant for a cluster, whose data and weights cannot be checked from here."""
    if workspace:
        inputs = locate_inputs(source, "sweep", workspace, fetch)
    else:
        inputs = Inputs(checked_spec(source, "sweep"), source.stem)
    study = inputs.spec.study
    assert study.search is not None
    changes = {
        "search": study.search,
        "trials": study.trials,
        "resources": study.resources,
        "locations": inputs.locations,
    }
    changes["earlier"] = earlier_trials(study.search, workspace) if workspace else []
    stages = sweep_stages(
        first_stage("sweep", inputs).model_copy(update=changes), inputs.spec if workspace else None, []
    )
    proposals = first_proposals(study.search, min(_SHOWN, stages[0].trials), stages[0].earlier)
    elsewhere = {"basis": "To estimate the cost, run this without --address on a machine like the cluster's nodes."}
    return {
        "name": study.name or source.stem,
        "kind": "sweep",
        "state": "dry run",
        "objective": study.search.objective,
        "direction": study.search.direction,
        "planned_trials": stages[0].trials,
        "best": None,
        "trials": [
            {"number": number, "state": "PLANNED", "run_id": None, "params": params, "value": None}
            for number, params in enumerate(proposals)
        ],
        "estimate": estimate(inputs, stages, proposals) if workspace else elsewhere,
        "spec": inputs.spec.content(),
    }
