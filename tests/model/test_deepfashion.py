"""`prepare deepfashion`, on rendered people laid out as DeepFashion is."""

import json

import numpy as np
import pytest
from PIL import Image

from photos import LIP, joint_table
from posesweep.model.data.deepfashion import prepare_deepfashion
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError

VIEWS = ("1_front", "2_side", "3_back", "7_additional")
NAMES = {
    "nested": lambda item, outfit, view: f"MEN/Tees_Tanks/id_{item:08d}/{outfit:02d}_{view}",
    "flat": lambda item, outfit, view: f"fashionMENTees_Tanksid{item:08d}{outfit:02d}_{view.replace('_', '')}",
    "old": lambda item, outfit, view: f"fasionMENTeesTanksid{item:08d}{outfit:02d}{view.replace('_', '')}",
}


@pytest.fixture
def lay_out(demo_data, tmp_path):
    data = PreparedData(demo_data)

    def widened(array, width, fill, resampling):
        canvas = Image.new("RGB" if array.ndim == 3 else "L", (256 if width == 256 else 176, 256), fill)
        canvas.paste(Image.fromarray(array).resize((128, 256), resampling), ((canvas.width - 128) // 2, 0))
        return canvas.resize((750, 1101), resampling) if width == 750 else canvas

    def lay_out(name, files="flat", lists="flat", width=176, joints_width=176):
        root, poses = tmp_path / name, {"train": {}, "test": {}}
        for person, view in np.ndindex(8, 4):
            position, place = 6 * person + view, (7300 + person // 2, 1 + person % 2, VIEWS[view])
            pictures = {
                f"img/{NAMES[files](*place)}.png": widened(data.images[position], width, "white", Image.BICUBIC),
                f"maps/{NAMES[files](*place)}.png": widened(LIP[data.parsing[position]], width, 0, Image.NEAREST),
            }
            for file, picture in pictures.items():
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                picture.save(root / file, compress_level=0)
            joints = data.joints[position].round() * 2 + [(joints_width - 128) // 2, 0]
            poses["train" if person < 6 else "test"][f"{NAMES[lists](*place)}.jpg"] = joints
        for side, rows in poses.items():
            (root / f"fasion-resize-annotation-{side}.csv").write_text(joint_table(rows))
        first, second = list(poses["test"])[:2]
        (root / "fasion-resize-pairs-test.csv").write_text(f",from,to\n0,{second},{first}\n")
        return root

    return lay_out


def prepare(root, **options):
    options = {"parsing": root / "maps", "parsing_scheme": "lip", **options}
    return prepare_deepfashion(root / "img", root, root / "out", **options)


def test_every_naming_and_frame_gives_the_same_data(lay_out):
    manifest = prepare(root := lay_out("a"))
    assert (manifest["train_images"], manifest["train_pairs"], manifest["test_pairs"]) == (24, 72, 1)
    assert len(set(PreparedData(root / "out").identities)) == 8  # Four items in two outfits each.
    assert prepare(lay_out("b", "nested", "old", width=256))["fingerprint"] == manifest["fingerprint"]
    square = lay_out("c", "old", "nested", joints_width=256)
    assert prepare(square, frame=(256, 256))["fingerprint"] == manifest["fingerprint"]

    prepare(large := lay_out("d", width=750))
    ours, theirs = PreparedData(root / "out"), PreparedData(large / "out")
    assert abs(ours.images.astype(int) - theirs.images).mean() < 1 and (ours.parsing == theirs.parsing).mean() > 0.995


def test_a_square_size_pads_with_white_and_moves_the_joints(lay_out):
    prepare(narrow := lay_out("a"))
    prepare(square := lay_out("b"), size=(256, 256))
    narrow, square = PreparedData(narrow / "out"), PreparedData(square / "out")
    assert np.array_equal(square.images[:, :, 40:216], narrow.images) and (square.images[:, :, :40] == 255).all()
    assert np.array_equal(square.parsing[:, :, 40:216], narrow.parsing)
    np.testing.assert_array_equal(square.joints - [40, 0], narrow.joints)


@pytest.mark.parametrize(("written", "stated"), [(256, (256, 176)), (176, (256, 256)), (176, (1101, 750))])
def test_joints_of_another_frame_are_refused(lay_out, written, stated):
    with pytest.raises(InputError, match=f"--frame says {stated[0]} {stated[1]}"):
        prepare(lay_out("a", joints_width=written), frame=stated)


def test_a_partial_copy_is_used_only_when_asked_and_what_is_left_out_is_listed(lay_out):
    root = lay_out("a")
    next(root.glob("img/*0730301_1front.png")).unlink()
    next(root.glob("maps/*0730001_2side.png")).unlink()
    with pytest.raises(InputError, match=r"lists 1 images that are not in .* --partial"):
        prepare(root)
    manifest = prepare(root, partial=True)
    assert (manifest["train_pairs"], manifest["test_pairs"]) == (66, 0)
    left_out = json.loads((root / "out/left-out.json").read_text())
    assert left_out["listed images that are missing"] == ["id0000730301_1front"]
    assert len(left_out["listed pairs with an image that is missing or has no joints"]) == 1
    assert manifest["left_out"]["images with no label map, which enter no pair"] == 1
    assert Image.open(manifest["preview"]).width > 1000


def test_a_copy_with_no_training_list_is_split_afresh(lay_out):
    root = lay_out("a")
    (root / "fasion-resize-annotation-train.csv").replace(root / "fasion-resize-annotation-test.csv")
    with pytest.raises(InputError, match="--partial --resplit"):
        prepare(root)
    prepare(root, partial=True, resplit=True)
    data = PreparedData(root / "out")
    train, validation, test = (set(data.identities[data.pairs(s)].ravel()) for s in ("train", "validation", "test"))
    assert validation and test and len(train) + len(validation) + len(test) == len(train | validation | test) == 6


def test_a_label_map_is_never_taken_for_a_photo_nor_a_stretched_one_for_the_square_frame(lay_out):
    root = lay_out("a")
    next(root.glob("img/*0730001_1front.png")).unlink()
    manifest = prepare_deepfashion(root, root, root / "first", partial=True)
    assert (manifest["train_images"], manifest["left_out"]["PNG files that are taken for label maps"]) == (23, 32)
    Image.new("L", (473, 473), 13).save(next(root.glob("maps/*0730001_2side.png")))
    with pytest.raises(InputError, match="Is it stretched"):
        prepare(root, partial=True)
