"""The manual's commands in a reader's order, shortened, on rendered people laid out as Market-1501 is."""

import csv
from itertools import islice
from pathlib import Path

import pytest
from PIL import Image

from commands import ROOT, Shell, documented_commands
from photos import as_market, export_images, keypoint_model, openpose
from posesweep.model.data.prepared import PreparedData

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]

RUN = ["steps=2", "batch_size=4", "validation.pairs=8"]
SWEEP = [*RUN, "trials=1", "search.confirm.seeds=0"]
WITHOUT_A_GPU = {"market": "market-cpu", "init_from=market": "init_from=market-cpu", "ssim,fid": "ssim"}


def follow(shell, page, more, elsewhere=("ui",)):
    """The results of a page's commands. `more` is added by command; those with a word of `elsewhere` have own tests."""
    for name, *words in documented_commands(ROOT / page):
        if {name, *words}.isdisjoint(elsewhere):
            keys = tuple(word.partition("=")[0] + "=" for word in more.get(name, ()) if "=" in word)
            words = [word if name == "prepare" else WITHOUT_A_GPU.get(word, word) for word in words]
            yield shell.json(name, *(w for w in words if not w.startswith(keys)), *more.get(name, ()))


def reader(folder, data):
    shell = Shell(folder, with_code=False)
    as_market(PreparedData(data), folder / "Market-1501-v15.09.15", folder / "market-annotations")
    return shell


@pytest.fixture(scope="module")
def first_sweep(demo_data, tmp_path_factory):
    shell = reader(tmp_path_factory.mktemp("reader"), demo_data)
    (shell.folder / "data").mkdir()
    (shell.folder / "data" / "mine").symlink_to(demo_data)
    yield shell, list(follow(shell, "docs/sweeps.md", {"sweep": SWEEP, "train": RUN}, ("ui", "resources.workers=4")))
    shell.close()


def test_the_readme(demo_data, tmp_path):
    shell = reader(tmp_path, demo_data)
    _, swept, report, generated = follow(shell, "README.md", {"sweep": SWEEP})
    assert swept["state"] == "finished" and report["verdict"] == swept["verdict"]
    assert len(generated["paths"]) == 16 and generated["sheets"]


def test_the_first_sweep(first_sweep):
    prepared, swept, report, *trained = first_sweep[1]
    assert prepared["train_images"] == 108 and swept["best"] and Path(report["path"]).is_file()
    assert [(run["state"], run["steps"]) for run in trained] == [("finished", 2)] * 3


def test_generating(first_sweep, demo_data):
    folder, data = first_sweep[0].folder, PreparedData(demo_data)
    for position, (photo, joints) in enumerate((("me.jpg", "me.json"), ("dancer.jpg", "pose.json"))):
        Image.fromarray(data.images[position]).save(folder / photo)
        (folder / joints).write_text(openpose(data.joints[position]))
    more = {"generate": ["--keypoint-model", keypoint_model(folder / "keypoints", 1)]}
    *generated, exported = follow(first_sweep[0], "docs/generate.md", more)
    assert [len(result["paths"]) for result in generated] == [1, 1, 8, 120]
    assert exported["paths"] and (folder / "model" / "MLmodel").is_file()


def test_scoring(first_sweep, demo_data, tmp_path):
    shell = Shell(tmp_path, with_code=False, POSESWEEP_WORKSPACE=str(first_sweep[0].workspace))
    for name in ("generated", "real"):
        export_images(PreparedData(demo_data), range(4), tmp_path / name)
    default, chosen, folders = follow(
        shell, "docs/evaluation.md", {"evaluate": ["pairs=4", "floors=false"]}, ["table-3"]
    )
    assert chosen["metrics"] == {name: default["metrics"][name] for name in ("ssim", "fd_dinov2")}
    assert folders["metrics"]["ssim"] == pytest.approx(1)


def test_re_id(demo_data, tmp_path):
    shell = Shell(tmp_path, with_code=False)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "market").symlink_to(demo_data)
    short = ["shares=[60]", "seeds=[0]", "training.steps=2", "training.size=[64,32]", "training.batch_size=8"]
    short += ["arms.dsat=null", "arms.dsat-plus=null", "arms.ordinary=null", "backbones.inception-v2=null"]
    results = follow(shell, "docs/reid.md", {"reid": [*short, f"data={demo_data}"]})
    demo, planned, *trained, exported = islice(results, 6)
    assert len(planned["cells"]) == 1 and [run["state"] for run in (demo, *trained)] == ["finished"] * 4
    pairs = tmp_path / exported["paths"][0]
    for row in csv.DictReader(pairs.read_text().splitlines()):
        Image.new("RGB", (64, 128), "red").save(pairs.with_name(row["output"]))
    (last,) = results
    assert {cell["arm"]: cell["state"] for cell in last["cells"]} == {"none": "COMPLETE", "mine": "COMPLETE"}
