"""`prepare folder`, and the models that find joints and parsing."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from photos import in_a_scene, joint_table, keypoint_model, openpose, parsing_model
from posesweep.model.data.estimators import KeypointModel, ParsingModel
from posesweep.model.data.parsing import Part
from posesweep.model.data.photos import prepare_folder
from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.skeleton import Joint
from posesweep.model.errors import InputError

CPU, SIZE = torch.device("cpu"), (128, 64)
PEOPLE = ("Person Ä", "b", "c", "d", "e", "f")


@pytest.fixture
def album(demo_data, tmp_path):
    """Everybody's photos have the same names. Returns the joints by path."""
    data, poses = PreparedData(demo_data), {}
    for number, view in np.ndindex(len(PEOPLE), 3):
        position, name = 6 * number + view, f"{PEOPLE[number]}/IMG_{view}"
        scene, joints = in_a_scene(data.images[position], data.joints[position], corner=(100 + 200 * view, 90))
        poses[f"{name}.JPG"] = joints.round()
        labels = Image.new("L", (300, 213))
        labels.paste(Image.fromarray(data.parsing[position]), ((100 + 200 * view) // 3, 30))
        for folder in ("photos", "json", "maps"):
            (tmp_path / folder / PEOPLE[number]).mkdir(parents=True, exist_ok=True)
        scene.save(tmp_path / f"photos/{name}.JPG")
        labels.save(tmp_path / f"maps/{name}.png")
        (tmp_path / f"json/{name}_keypoints.json").write_text(openpose(joints.round()))
    (tmp_path / "joints.csv").write_text(joint_table(poses))
    return poses


def test_photos_are_cut_around_the_person_with_joints_and_parsing_in_place(album, tmp_path):
    maps = {"parsing": tmp_path / "maps", "parsing_scheme": "eight"}
    manifest = prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "a", SIZE, **maps)
    data = PreparedData(tmp_path / "a")
    assert [len(data.pairs(split)) for split in ("train", "validation", "test")] == [24, 6, 6]
    x, y = data.joints[:, [Joint.NECK, Joint.LEFT_KNEE, Joint.RIGHT_KNEE]].round().astype(int).T
    assert (data.parsing[np.arange(18), y, x] > 0).all()
    assert (data.images[:, 64, 32] < 250).any(axis=1).mean() > 0.8

    archive = shutil.make_archive(str(tmp_path / "all"), "zip", tmp_path, "photos")
    again = prepare_folder(type(tmp_path)(archive), tmp_path / "json", tmp_path / "b", SIZE, **maps)
    assert again["fingerprint"] == manifest["fingerprint"]


def test_train_and_test_folders_are_the_split(album, tmp_path):
    for number, person in enumerate(PEOPLE):
        (side := tmp_path / "photos" / ("Test" if number < 2 else "train")).mkdir(exist_ok=True)
        (tmp_path / "photos" / person).rename(side / person)
    manifest = prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "out", SIZE)
    assert (manifest["train_images"], manifest["test_pairs"]) == (12, 12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda poses: {"IMG_0.JPG": poses["b/IMG_0.JPG"]}, "img_0 could be b/img_0 or c/img_0"),
        (lambda poses: {name: joints / 5 for name, joints in poses.items()}, "from another size"),
        (lambda poses: {name: joints * 3 for name, joints in poses.items()}, "from another picture"),
        (lambda poses: poses | {"b/gone.jpg": poses["b/IMG_0.JPG"]}, "such as b/gone"),
    ],
)
def test_faults_in_the_joints_are_named(album, tmp_path, change, message):
    (tmp_path / "joints.csv").write_text(joint_table(change(album)))
    with pytest.raises(InputError, match=message):
        prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "out", SIZE)
    assert not (tmp_path / "out").exists()


def test_a_heatmaps_peak_becomes_that_joint_in_the_photos_own_pixels(tmp_path):
    model = KeypointModel(keypoint_model(tmp_path, 1), CPU)

    def peaks_at_red(module, arguments, options, output):
        """In place of the untrained heatmaps: each joint on its own shade of red."""
        red = torch.nn.functional.interpolate(options["pixel_values"][:, :1], (256, 192)) * 0.229 + 0.485
        marks = ((red * 255 - torch.arange(17)[:, None, None] * 10 - 60).abs() < 0.6).float()
        output.heatmaps = torch.nn.functional.avg_pool2d(marks, 31, 1, 15) * 30
        return output

    model.model.register_forward_hook(peaks_at_red, with_kwargs=True)
    model.processor.size = type(model.processor.size)(height=256, width=192)
    model.model.backbone.register_forward_pre_hook(lambda _, given: (given[0][..., :64, :48],))
    marks = {5: (1100, 400), 6: (500, 400), 11: (1000, 1900), 12: (600, 1900)}  # COCO's shoulders and hips.
    photo = Image.new("RGB", (1600, 2400))
    for joint, (x, y) in marks.items():
        photo.paste((60 + 10 * joint, 0, 0), (x - 140, y - 140, x + 140, y + 140))
    (joints,) = model([photo])
    found = joints[[Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER, Joint.LEFT_HIP, Joint.RIGHT_HIP, Joint.NECK]]
    np.testing.assert_allclose(found, [*marks.values(), (800, 400)], atol=70)
    assert np.isnan(joints[Joint.NOSE]).all()


def test_prepare_runs_the_models_in_batches_and_continues_after_a_fault(album, tmp_path, monkeypatch):
    models = {
        "keypoint_model": keypoint_model(tmp_path / "k", 1),
        "parsing_model": parsing_model(tmp_path / "p", 18, 6),
    }
    batches, call = [], KeypointModel.__call__

    def interrupted(self, pictures):
        batches.append(len(pictures))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return [album["b/IMG_0.JPG"] for _ in call(self, pictures)]  # Its own are noise, with no torso.

    monkeypatch.setattr(KeypointModel, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        prepare_folder(tmp_path / "photos", None, tmp_path / "out", SIZE, **models)
    assert not (tmp_path / "out").exists()
    manifest = prepare_folder(tmp_path / "photos", None, tmp_path / "out", SIZE, **models)
    assert batches == [16, 2, 2] and manifest["parsing"] == f"model:{tmp_path / 'p'}:atr"
    assert (PreparedData(tmp_path / "out").parsing == Part.PANTS).all() and not list(tmp_path.glob(".*"))


def test_no_person_found_is_an_error(album, tmp_path):
    with pytest.raises(InputError, match=r"found no person in 18 images, such as .*IMG_0.JPG"):
        prepare_folder(tmp_path / "photos", None, tmp_path / "out", keypoint_model=keypoint_model(tmp_path / "k", 0))


def test_a_model_that_is_missing_of_another_kind_or_ambiguous_is_named(tmp_path):
    twenty = parsing_model(tmp_path / "p", 20, 10)
    with pytest.raises(InputError, match="Give --parsing-scheme lip or cihp"):
        ParsingModel(twenty, None, CPU)
    assert (ParsingModel(twenty, "cihp", CPU)([np.zeros((40, 20, 3), np.uint8)])[0] == Part.UPPER_SKIN).all()
    with pytest.raises(InputError, match="--keypoint-model"):
        KeypointModel(twenty, CPU)
    with pytest.raises(InputError, match="cannot be loaded"):
        KeypointModel(str(tmp_path), CPU)


def test_a_stray_file_does_not_undo_the_given_split(album, tmp_path):
    for number, person in enumerate(PEOPLE):
        (side := tmp_path / "photos" / ("test" if number < 2 else "train")).mkdir(exist_ok=True)
        (tmp_path / "photos" / person).rename(side / person)
    shutil.copy(tmp_path / "photos/test/b/IMG_0.JPG", tmp_path / "photos/test/overview.jpg")
    with pytest.raises(InputError, match=r"overview\.jpg is not in a person's folder in train/ or test/"):
        prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "out", SIZE)
    (tmp_path / "photos/test/overview.jpg").replace(tmp_path / "photos/train/c/IMG_0.JPG")
    with pytest.raises(InputError, match="the same photo, of two people"):
        prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "out", SIZE)


@pytest.mark.parametrize("with_three", ["b", "c", "d"])
def test_three_people_are_enough_and_the_rest_is_listed(album, tmp_path, with_three):
    for person in PEOPLE:
        if person not in ("b", "c", "d"):
            shutil.rmtree(tmp_path / "photos" / person)
        elif person != with_three:
            (tmp_path / f"photos/{person}/IMG_2.JPG").rename(tmp_path / f"photos/{person}/IMG_2.HEIC")
    (tmp_path / "disk").mkdir()
    (tmp_path / "out").symlink_to(tmp_path / "disk")
    manifest = prepare_folder(tmp_path / "photos", tmp_path / "joints.csv", tmp_path / "out", SIZE, partial=True)
    assert manifest["left_out"] == {"files of a kind that is not read": 2, "listed images that are missing": 11}
    assert [len(PreparedData(tmp_path / "disk").pairs(split)) for split in ("train", "validation", "test")] == [2, 6, 2]
