"""The demo preset, shortened: from the command to the MLflow UI in a browser."""

import os
from pathlib import Path

import pytest
from PIL import Image

from browser import drawn_report, needs_browser, new_page
from commands import ROOT, Shell, documented_commands, mlflow_client
from posesweep.experiments.spec_files import read_spec

SHORTER = ["trials=3", "steps=20", "log_every=5", "validation.every=10", "validation.pairs=16"]
SHORTER += ["search.confirm.best=1", "search.confirm.seeds=2", "search.confirm.test.pairs=16"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("demo"), with_code=False)
    shell.printed = shell.run("sweep", "demo", *SHORTER)
    yield shell, shell.json("status", "demo")
    shell.close()


def test_it_prints_the_ranking_the_floors_and_what_to_do_next(demo):
    shell, result = demo
    assert shell.printed.count("COMPLETE") == 3
    for text in ("synthetic data", f"trial {result['best']['number']} (best)", "mean image", "posesweep ui"):
        assert text in shell.printed
    assert "does not beat the blurred source" in shell.printed  # Twenty steps cannot.


def test_mlflow_holds_everything_about_each_trial(demo):
    shell, result = demo
    client = mlflow_client(shell.workspace)
    for trial in result["trials"]:
        run = client.get_run(trial["run_id"])
        params, tags = run.data.params, run.data.tags
        assert {k: float(params[f"loss.weights.{k}"]) for k in trial["params"]["loss.weights"]} == trial["params"][
            "loss.weights"
        ]
        assert params["generator.kernels"] == str(trial["params"]["generator.kernels"])
        assert params["loss.scales.style"] == client.get_run(result["best"]["run_id"]).data.params["loss.scales.style"]
        terms = {f"loss/{name}" for name in ("l1", "adversarial", "perceptual", "style", "discriminator", "total")}
        assert terms | {"samples_per_second", "val/pose_retrieval", "val/kid_resnet50"} < run.data.metrics.keys()
        assert run.data.metrics["objective"] == run.data.metrics["val/feature_distance"] == trial["value"]
        assert tags["mlflow.parentRunId"] == result["run_id"] and tags["synthetic"] == "true"
        assert all(tags[key] for key in ("mlflow.user", "data_fingerprint", "code_version", "protocol.pairs"))
        sheets = [artifact.path for artifact in client.list_artifacts(trial["run_id"])]
        assert sheets == ["samples-step-0000010.png", "samples-step-0000020.png"]
    assert Image.open(client.download_artifacts(trial["run_id"], sheets[-1], str(shell.folder))).height > 4 * 128
    assert [artifact.path for artifact in client.list_artifacts(result["run_id"])] == ["report.html", "winner.yaml"]


def test_the_winner_is_confirmed_on_fresh_seeds_and_scored_once_on_the_test_set(demo):
    shell, result = demo
    winner, runs = result["confirmation"]["winner"], result["other_trials"]
    assert winner["trial"] == result["best"]["number"] and winner["values"].keys() == {"1", "2"}
    assert winner["low"] < winner["mean"] < winner["high"] and result["best"]["value"] not in winner["values"].values()
    assert "the paper's setting" in result["verdict"] and result["verdict"] in " ".join(shell.printed.split())
    assert [run["stage"] for run in runs].count("test") == result["test"]["times_scored"] == 1
    again = shell.json("evaluate", "demo", "pairs=16", "size=[64,32]", "floors=false", "--metrics", "feature_distance")
    assert again["metrics"]["feature_distance"] == pytest.approx(
        result["test"]["metrics"]["feature_distance"], abs=1e-4
    )


@needs_browser
def test_the_report_shows_the_verdict_the_sheets_and_the_command(demo):
    shell, result = demo
    written = shell.json("report", "demo")
    assert written["run_id"] == result["run_id"]
    with drawn_report(Path(written["path"])) as page:
        assert page.inner_text("#verdict") == result["verdict"]
        assert {"How sure it is", "On the test set", "Compute"} <= set(page.locator("h2").all_inner_texts())
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") >= 3
        assert page.locator("pre").first.inner_text() == f"posesweep train {result['winner_spec']}"


def test_the_commands_of_the_search_page_run_on_the_finished_sweep(demo):
    shell, result = demo
    planned, continued, report = (
        shell.json(*arguments, *SHORTER * (arguments[0] == "sweep"))
        for arguments in documented_commands(ROOT / "docs" / "search.md")
    )
    assert planned["estimate"]["expected"]["disk_gb"] > 0 and report["verdict"] == result["verdict"]
    assert continued["test"] == result["test"] and continued["trials"] == result["trials"]


def test_training_the_winners_spec_gives_the_winner(demo):
    shell, result = demo
    assert read_spec(Path(result["winner_spec"]))["loss"]["weights"] == result["best"]["params"]["loss.weights"]
    again = shell.json("train", result["winner_spec"], "--local", OMP_NUM_THREADS="1")
    assert again["metrics"]["val/feature_distance"] == result["best"]["value"]


@needs_browser
def test_the_ui_shows_the_trials_with_their_weights_and_objective(demo):
    from playwright.sync_api import expect

    shell, result = demo
    ui = shell.start("ui", "--port", "0")
    link = next(line for line in ui.stdout if line.startswith("demo: ")).split()[1]
    with new_page(2600) as page:
        page.goto(link, timeout=120_000)
        for rank, trial in enumerate(sorted(result["trials"], key=lambda trial: trial["value"])):
            expect(page.get_by_role("link", name=f"demo-{trial['number']}", exact=True)).to_be_visible(timeout=120_000)
            row = " ".join(page.locator(f'[role=row][row-index="{rank}"]').all_inner_texts())
            assert f"demo-{trial['number']}" in row and str(trial["value"])[:5] in row
            assert all(str(weight) in row for weight in trial["params"]["loss.weights"].values())
    os.kill(ui.pid, 2)
    shell.finish(ui)
