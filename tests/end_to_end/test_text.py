"""Both text-guided stages, tiny, from training to edits."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from commands import ROOT, documented_commands
from posesweep.experiments import api
from posesweep.experiments.spec_files import to_yaml
from posesweep.model.data.prepared import PreparedData
from tiny import tiny_text

TURN = "a man in a red shirt, walking toward the left"


@pytest.fixture(scope="module")
def lab(demo_data, tmp_path_factory):
    """A workspace with the runs `poses` and `edits`, and a photo with its joints."""
    folder, data = tmp_path_factory.mktemp("text"), PreparedData(demo_data)
    for name, task, more in (("poses", "text_to_pose", {}), ("edits", "text_to_image", {"pose_model": "poses"})):
        (folder / f"{name}.yaml").write_text(to_yaml(tiny_text(demo_data, task)))
        api.train(folder / f"{name}.yaml", {"name": name, **more}, local=True, workspace=folder)
    Image.fromarray(data.images[0]).save(folder / "me.png")
    (folder / "me.json").write_text(json.dumps(np.nan_to_num(data.joints[0], nan=-1).tolist()))
    return folder


def edit(lab, out, texts, run="edits", **more):
    return api.generate(
        run, out, source=lab / "me.png", source_joints=lab / "me.json", texts=texts, workspace=lab, **more
    )


def test_texts_edit_in_turn_and_unknown_words_are_named(lab, shell):
    photo = ["--source", lab / "me.png", "--source-joints", lab / "me.json", "--workspace", lab]
    result = shell.json(
        "generate", "edits", *photo, "--text", TURN, "--text", "Turquoise pants", "--attention", "--sheet"
    )
    first, second = result["steps"]
    assert (first["new_pose"], first["orientation"], second["new_pose"]) == (True, "left", False)
    assert second["unknown_words"] == ["turquoise"] and "turquoise" in shell.errors
    assert [Image.open(shell.folder / path).size for path in result["paths"]] == [(16, 32)] * 2
    attention = Image.open(shell.folder / result["sheets"][0])
    assert attention.width == 10 * 102 and attention.height > 3 * 192 and result["sheets"][-1].endswith("sheet.png")
    picture = api.load_generator("edits", workspace=lab)(lab / "me.png", TURN, "pants", source_joints=lab / "me.json")
    assert np.array_equal(picture, Image.open(shell.folder / result["paths"][1]))


@pytest.mark.parametrize(
    ("texts", "more", "cause"),
    [
        (["red shirt", " "], {}, "empty"),
        (["red " * 200], {}, "too long"),
        (["xyzzy plugh"], {}, "none of these words: xyzzy, plugh"),
        ([TURN], {"run": "poses"}, "makes poses and no pictures"),
        ([], {"poses": 2}, "give --source and --text"),
    ],
)
def test_bad_requests_write_nothing(lab, tmp_path, texts, more, cause):
    with pytest.raises(ValueError, match=cause):
        edit(lab, tmp_path / "out", texts, **more)
    assert not (tmp_path / "out").exists()


def test_stage_one_drives_a_pose_transfer_generator(lab, trained, tmp_path):
    generator = api.load_generator(trained, pose_model="poses", workspace=lab)
    assert edit(lab, tmp_path, [TURN], generator)["steps"][0]["new_pose"]
    with pytest.raises(ValueError, match="changes poses only"):
        edit(lab, tmp_path, ["a red shirt"], generator)
    with pytest.raises(ValueError, match="Give --pose-model"):
        edit(lab, tmp_path, [TURN], trained)


def test_stage_two_is_tested_on_inferred_poses_beside_the_unedited_source(lab):
    result, first = (api.evaluate(run, ["pairs=12"], workspace=lab) for run in ("edits", "poses"))
    assert result["protocol"]["poses"] == "inferred" and result["protocol"]["colour_judge"]["garments"] > 12
    assert {"ssim", "colour_edit", "orientation_accuracy"} < result["metrics"].keys()
    assert (
        result["metrics"]["pose_distance"]
        == first["metrics"]["pose_distance"]
        > first["floors"]["basic_pose"]["pose_distance"]
    )
    assert result["floors"]["copied_source"]["colour_edit"] < 0.2
    on_true = api.evaluate("edits", {"pairs": 12, "poses": "true"}, workspace=lab)
    assert "pose_distance" not in on_true["metrics"] and on_true["metrics"]["ssim"] != result["metrics"]["ssim"]


def test_the_manuals_commands_run_as_written_but_shorter(shell):
    shorter = {"train": ["steps=2", "validation.pairs=8"], "evaluate": ["pairs=8"]}
    for arguments in documented_commands(ROOT / "docs" / "text.md"):
        result = shell.json(*arguments, *shorter.get(arguments[0], ()))
    assert len(result["paths"]) == 3 and not any(step["unknown_words"] for step in result["steps"])


def test_the_sweep_preset_confirms_tests_and_reports(lab, shell, demo_data):
    tiny = {key: value for key, value in tiny_text(demo_data, "text_to_image").items() if key != "task"}
    overrides = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in tiny.items()]
    overrides += ["pose_model=poses", "trials=2", "search.confirm={best: 1, seeds: 1, test: {pairs: 8}}"]
    result = shell.json("sweep", "text-image-cpu", *overrides, "--workspace", lab)
    assert result["confirmation"] and result["pareto_front"] and "colour_edit" in result["test"]["metrics"]
    page = Path(shell.json("report", "text-image-cpu", "--workspace", lab)["path"]).read_text()
    assert "<h2>On the test set</h2>" in page and "<h2>Pareto front</h2>" in page
