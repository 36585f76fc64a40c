"""`sweep --dry-run`: check a spec and show what it would try, without starting anything."""

from typing import Any

from posesweep.experiments.inputs import checked_spec, locate_inputs
from posesweep.experiments.spec import Source
from posesweep.platform.search.proposals import first_proposals
from posesweep.platform.storage.node_cache import fetch
from posesweep.platform.workspace import Workspace


def preview(source: Source, workspace: Workspace | None) -> dict[str, Any]:
    """Without a workspace the spec is meant for a cluster, whose data and weights cannot be checked from here."""
    spec = locate_inputs(source, "sweep", workspace, fetch).spec if workspace else checked_spec(source, "sweep")
    study = spec.study
    assert study.search is not None
    proposals = first_proposals(study.search, min(study.trials, 10))
    return {
        "name": study.name or source.stem,
        "kind": "sweep",
        "state": "dry run",
        "objective": study.search.objective,
        "direction": study.search.direction,
        "planned_trials": study.trials,
        "best": None,
        "trials": [
            {"number": number, "state": "PLANNED", "run_id": None, "params": params, "value": None}
            for number, params in enumerate(proposals)
        ],
        "spec": spec.content(),
    }
