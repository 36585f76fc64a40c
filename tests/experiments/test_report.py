"""The report of a large made-up sweep, in a real ledger and a real browser."""

from dataclasses import replace
from pathlib import Path

import pytest

from browser import drawn_report, needs_browser
from posesweep.experiments import api
from posesweep.platform.config import StorageConfig
from posesweep.platform.plan import Plan, Stage
from posesweep.platform.search.ledger import driving
from posesweep.platform.search.stage_ledger import StageLedger
from posesweep.platform.workspace import Workspace

HOSTILE = '</script><img src=x onerror="document.title=1"><b>bold</b>\'&amp;'
SEARCH = {
    "space": {
        "w": {"type": "simplex", "names": ["l1", "style", "perceptual", HOSTILE]},
        "kernels": {"type": "kernel_schedule", "non_increasing": True},
        "mode": {"type": "choice", "values": [HOSTILE, "plain"]},
    },
    "objective": "score",
    "direction": "maximize",
    "other_objectives": {"cost": "minimize"},
    "sampler": {"name": "random"},
}


def made_up_sweep(folder, trials):
    stage = Stage(name="search", task="a:b", config={}, search=SEARCH, trials=trials)
    spec, storage = {"task": "a:b", "experiment": "e", "resources": {}}, StorageConfig(url=str(folder))
    with driving(Workspace(folder), "big") as ledger:
        ledger.store(
            Plan(
                name="big", uid="u", kind="sweep", stages=[stage], storage=storage, spec=spec, tags={"dataset": HOSTILE}
            )
        )
        search = StageLedger(ledger, stage)
        while search.waiting:
            record = search.claim("v")
            step = 3 * record.step or 1
            metrics = {"score": record.params["w"]["style"] - 1 / step, "cost": sum(record.params["kernels"])}
            record = replace(record, step=step, total_steps=9, metrics=metrics, value=metrics["score"])
            while search.judge(record, record.step, record.value) == "continue" and record.step < 9:
                value = record.params["w"]["style"] - 1 / (3 * record.step)
                record = replace(
                    search.records[record.key], step=3 * record.step, value=value, metrics=metrics | {"score": value}
                )
            search.finish(replace(record, state="COMPLETE")) if record.step == 9 else search.pause(
                search.records[record.key]
            )
        for record in [record for record in search.records.values() if not record.finished]:
            search.finish(replace(record, state="PRUNED"))
        ledger.set_attribute("ending", ["finished", None])


@needs_browser
def test_every_part_is_drawn_and_names_stay_text(tmp_path):
    made_up_sweep(tmp_path, 150)
    result, status = api.report("big", workspace=tmp_path), api.status("big", workspace=tmp_path)
    with drawn_report(Path(result["path"])) as page:
        assert page.title() == "big · posesweep" and not page.locator("img, b").count()
        assert page.inner_text("#verdict").startswith(f"Trial {status['best']['number']} wins")
        assert page.locator(".plot .ternary").count() == 2
        assert HOSTILE in page.locator("th").all_inner_texts()
        assert HOSTILE in page.locator("svg text").all_text_contents()
        ticks = page.locator("section:has-text('What mattered') .ytick").all()
        assert min(ticks, key=lambda tick: tick.bounding_box()["y"]).text_content().strip() == "w.style"
        front = page.locator("section:has-text('Pareto front') td:first-child").all_inner_texts()
        assert list(map(int, front)) == status["pareto_front"] and len(front) > 1
        assert "Pruning saved" in page.inner_text("body") and "pruned here" in page.inner_text("body")


def test_a_sweep_with_no_results_has_a_page_and_no_other_file_is_replaced(tmp_path):
    made_up_sweep(tmp_path, 0)
    for _ in range(2):
        assert "no winner" in api.report("big", out=tmp_path / "page.html", workspace=tmp_path)["verdict"]
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(ValueError, match="is not a report"):
        api.report("big", out=tmp_path / "mine.html", workspace=tmp_path)
    assert (tmp_path / "mine.html").read_text() == "mine"
