"""`generate`, `evaluate` and `score images`, on a generator of a few steps."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from photos import export_images, in_a_scene, joint_table, keypoint_model, openpose, parsing_model
from posesweep.experiments import api
from posesweep.model.data.demo.prepare import prepare_demo
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.folders import generated_files


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


@pytest.fixture
def data(demo_data):
    return PreparedData(demo_data)


@pytest.fixture
def real(data):
    """The test images, pairs and joints as files."""
    names, pairs = [f"{record['name']}.png" for record in data.records], data.pairs("test")
    Path("pairs.csv").write_text("from,to\n" + "".join(f"{names[a]},{names[b]}\n" for a, b in pairs))
    Path("joints.csv").write_text(joint_table({names[i]: data.joints[i] for i in np.unique(pairs)}))
    return export_images(data, np.unique(pairs), Path("real"))


@pytest.fixture
def me(data):
    Image.fromarray(data.images[0]).save("me.png")
    Path("me.json").write_text(openpose(data.joints[0]))
    Path("pose.json").write_text(openpose(data.joints[9]))


def pixels(picture):
    return np.asarray(picture if isinstance(picture, Image.Image) else Image.open(picture)).astype(int)


def edited(trained, **changes):
    folder = shutil.copytree(trained, Path("copy"))
    document = json.loads((folder / "checkpoint.json").read_text())
    for key, value in changes.items():
        document[key] |= value
    (folder / "checkpoint.json").write_text(json.dumps(document))
    return folder


def test_evaluate_equals_generate_and_score_images(trained, real):
    settings = {"metrics": "ssim,mask_ssim,feature_distance,pose_retrieval", "size": [48, 24], "floors": False}
    settings["distance_network"] = "resnet18.a1_in1k"
    paths = api.generate(trained, "made", pairs="test")["paths"]
    assert len(set(paths)) == 120  # Four pairs share each target.
    expected = api.evaluate(trained, settings)
    for workers in (1, 3):
        scored = api.score_images("made", real, settings | {"workers": workers}, pairs="pairs.csv", joints="joints.csv")
        assert scored["metrics"] == pytest.approx(expected["metrics"], abs=1e-5)
    assert scored["protocol"]["groups"] == expected["protocol"]["groups"] == 6
    assert expected["model"]["parameters"] > 10_000 and expected["model"]["flop"] > 10**6

    for path in map(Path, paths):  # As another project names them.
        path.rename(path.with_name(path.name.replace("___", ".jpg_2_").replace(".png", "_vis.PNG")))
    assert (
        api.score_images("made", real, settings, pairs="pairs.csv", joints="joints.csv")["metrics"] == scored["metrics"]
    )


def test_folders_are_matched_by_name_and_nothing_is_dropped(real):
    shutil.copytree(real, "made")
    result = api.score_images("made", real, ["metrics=ssim"])
    assert result["metrics"]["ssim"] == pytest.approx(1) and result["floors"]["mean_image"]["ssim"] < 0.9
    first = max(Path("made").iterdir())
    for change, settings, message in [
        (lambda: None, {"metrics": "mask_ssim"}, "needs the targets' joints"),
        (lambda: None, {"metrics": "ssmi"}, "unknown metric 'ssmi'"),
        (lambda: None, {"metrics": "ssim,fid", "weights": "real"}, "inception-2015 cannot be had.* leave fid out"),
        (lambda: Image.new("RGB", (320, 128)).save(first), {}, "Cut it to the generated image"),
        (lambda: first.write_bytes(b"x"), {}, "not a readable image"),
        (first.unlink, {}, "1 images with no namesake"),
    ]:
        change()
        with pytest.raises(ValueError, match=message):
            api.score_images("made", real, {"metrics": "ssim", **settings})


@pytest.mark.parametrize(
    ("pair", "file"),
    [
        (("ann/a.png", "ann/b.png"), "ann-a___ann-b.png"),
        (("ann/a.png", "ann/b.png"), "a___b.png"),
        (("id0000000101_1front", "id0000000201_2side"), "id_00000001_01_1_front_2_id_00000002_01_2_side.jpg"),
    ],
)
def test_a_pairs_file_is_found_under_each_spelling(pair, file):
    for name in (
        file,
        "id0000000101_1front___id_00000003_01_2_side.png",
        "id0000000101_1front___id_00000004_01_2_side.png",
    ):
        Path(name).touch()
    assert generated_files(Path(), [pair]) == [Path(file)]


def test_a_run_is_never_scored_on_images_that_it_has_seen(trained):
    prepare_demo(Path("fewer"), identities=8, views=6)
    checkpoint = json.loads((trained / "checkpoint.json").read_text())
    fewer = PreparedData(Path("fewer"))
    assert set(checkpoint["training_images"]) & set(fewer.qualified_names(fewer.positions("gallery")))
    with pytest.raises(ValueError, match="of the images that would score it"):
        api.evaluate(trained, ["data=fewer", "metrics=ssim"])


def test_a_checkpoint_alone_generates_from_a_photo_and_joints(trained, data, me):
    alone = edited(trained, config={"data": "/gone"})
    with pytest.raises(ValueError, match="Give data=DIR"):
        api.evaluate(alone)
    generator = api.load_generator(alone)
    expected = pixels(generator("me.png", "pose.json", source_joints="me.json"))
    assert np.array_equal(expected, pixels(generator(Image.open("me.png"), data.joints[9], data.joints[0])))
    assert not np.array_equal(expected, pixels(generator("me.png", "me.json", source_joints="me.json")))

    request = {"source": "me.png", "source_joints": Path("me.json"), "targets": ["pose.json", "me.json"]}
    result = api.generate(alone, "out", sheet=True, attention=True, **request)
    assert result["paths"] == ["out/me___pose.png", "out/me___me.png"]
    assert abs(pixels(result["paths"][0]) - expected).max() <= 1
    assert [Image.open(path).height // 130 for path in result["sheets"]] == [3, 3 + 2 * 3]
    with pytest.raises(ValueError, match="exists already"):
        api.generate(alone, "out", **request)


def test_a_photo_is_framed_alike_however_it_was_taken(trained, data, me):
    generator, outputs = api.load_generator(trained), []
    for zoom, corner in ((3, (410, 90)), (4, (20, 60))):
        scene, joints = in_a_scene(data.images[0], data.joints[0], zoom, corner)
        exif = Image.Exif()
        exif[0x0112] = 6
        scene.rotate(90, expand=True).save("phone.jpg", exif=exif, quality=95)
        outputs.append(pixels(generator("phone.jpg", data.joints[9] * zoom + corner, joints)))
    assert abs(outputs[0] - outputs[1]).mean() < 1


def test_raw_photos_go_through_the_models(trained, me, tmp_path):
    parsed = edited(trained, data={"parsing": "maps:lip"})
    models = {"keypoint_model": keypoint_model(tmp_path / "k", 1)}
    in_pants, in_a_top = (
        api.load_generator(parsed, parsing_model=parsing_model(tmp_path / f"p{label}", 18, label), **models)
        for label in (6, 4)
    )
    assert not np.array_equal(pixels(in_pants("me.png", "me.png")), pixels(in_a_top("me.png", "me.png")))
    blind = api.load_generator(trained, keypoint_model=keypoint_model(tmp_path / "blind", 0))
    with pytest.raises(ValueError, match=r"found no person in me\.png"):
        api.generate(blind, "out", source="me.png", targets=["pose.json"])
    assert not Path("out").exists()


def test_pairs_come_from_photos_or_from_names_in_the_data(trained, data, real):
    listed = api.generate(trained, "a", pairs="pairs.csv", images=real, joints=Path("joints.csv"), limit=40)["paths"]
    named = api.generate(trained, "b", pairs="pairs.csv", limit=40)["paths"]
    assert [Path(path).name for path in listed] == [Path(path).name for path in named]
    source, target = Path(named[0]).stem.split("___")
    many = api.generate(trained, "c", source=source, targets=[f"{target}.jpg"], poses=3, data=data.folder)["paths"]
    assert len(many) == 4 and abs(pixels(many[0]) - pixels(named[0])).max() <= 1


def test_a_joint_table_goes_by_person_and_must_fit_the_photos(trained, data, me):
    for person in ("ann", "bob"):
        Path(person).mkdir()
        shutil.copy("me.png", f"{person}/1.png")
    request = {"source": "bob/1.png", "targets": "pose.json", "joints": "joints.csv"}
    for rows, message in [({"ann/1.png": data.joints[0]}, "no row"), ({"1.png": data.joints[0] / 4}, "another size")]:
        Path("joints.csv").write_text(joint_table(rows))
        with pytest.raises(ValueError, match=message):
            api.generate(trained, "out", **request)
    Path("joints.csv").write_text(joint_table({"ann/1.png": data.joints[20], "bob/1.png": data.joints[0]}))
    (path,) = api.generate(trained, "out", **request)["paths"]
    assert np.array_equal(pixels(path), pixels(api.load_generator(trained)("me.png", "pose.json", "me.json")))


def test_a_label_map_is_read_in_the_scheme_of_the_training_maps(trained, data, me):
    generator = api.load_generator(edited(trained, data={"parsing": "model:lab/parser:lip"}))
    lip = np.array([0, 2, 13, 5, 14, 6, 9, 16])[data.parsing[0]]
    expected = api.load_generator(trained, parsing_scheme="eight")("me.png", "pose.json", "me.json", data.parsing[0])
    assert np.array_equal(pixels(generator("me.png", "pose.json", "me.json", lip)), pixels(expected))
    with pytest.raises(ValueError, match="scheme is eight, not lip"):
        generator("me.png", "pose.json", "me.json", data.parsing[0])
    with pytest.raises(ValueError, match="learnt from model:lab/parser:lip"):
        generator("me.png", "pose.json", "me.json")


def test_outside_code_is_imported_only_with_consent(trained, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("stranger.py").write_text("from posesweep.model.networks.dsat import DsatConfig")
    outside = edited(trained, config={"generator": {"name": "stranger:DsatConfig", "kernels": [5, 3, 3]}})
    with pytest.raises(ValueError, match="--trust-code"):
        api.load_generator(outside)
    assert "stranger" not in sys.modules
    try:
        assert api.evaluate(outside, ["metrics=ssim", "pairs=2"], trust_code=True)["metrics"]["ssim"] < 1
    finally:
        sys.modules.pop("stranger", None)


SERVE = """
import sys, mlflow, pandas
from pathlib import Path
model = mlflow.pyfunc.load_model("model")
row = {"source": Path("me.png").read_bytes(), "source_joints": Path("me.json").read_text()}
rows = pandas.DataFrame([row | {"target_joints": Path("pose.json").read_text()}])
Path("served.png").write_bytes(model.predict(rows)["image"][0])
assert Path(sys.modules["posesweep.model"].__file__).is_relative_to(Path("model").absolute())
"""


def test_the_mlflow_model_gives_the_same_picture_from_its_own_copy_of_the_code(trained, me):
    api.export_model(trained, "model")
    assert not list(Path("model").rglob("*.pkl"))
    subprocess.run([sys.executable, "-c", SERVE], check=True)
    assert np.array_equal(pixels("served.png"), pixels(api.load_generator(trained)("me.png", "pose.json", "me.json")))
