"""`prepare market`, on rendered people laid out as Market-1501 is."""

import shutil

import numpy as np
import pytest
from PIL import Image

from photos import as_market
from posesweep.model.data.annotations import read_joints, read_pairs
from posesweep.model.data.files import read_rgb
from posesweep.model.data.market import prepare_market
from posesweep.model.data.parsing import Part, read_parts
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError

HEADER = "name:keypoints_y:keypoints_x\n"
YS, XS = str(list(range(100, 118))), str([-1, -5, *range(2, 18)])


@pytest.fixture
def market(demo_data, tmp_path):
    root, notes = tmp_path / "Market-1501", tmp_path / "annotations"
    as_market(PreparedData(demo_data), root, notes)
    return root, notes, tmp_path / "out"


def test_counts_and_splits(market, caplog):
    manifest = prepare_market(*market)
    assert (manifest["train_images"], manifest["train_pairs"], manifest["test_pairs"]) == (108, 18 * 30, 6 * 20)
    assert manifest["parsing"] == "skeleton" and "skeleton" in caplog.text
    data = PreparedData(market[2])
    train, validation, test = (set(data.identities[data.pairs(s)].ravel()) for s in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (16, 2, 6, 24)


def test_pair_lists_are_kept_in_their_order(market):
    names = ["0024_c3s1_000002_00", "0024_c2s1_000001_00"]
    (market[1] / "market-pairs-test.csv").write_text(f",from,to\n0,{names[0]}.jpg,{names[1]}.jpg\n")
    prepare_market(*market)
    data = PreparedData(market[2])
    assert [[data.records[i]["name"] for i in pair] for pair in data.pairs("test")] == [names]


def test_a_zip_and_other_layouts_give_the_same_data(market, tmp_path):
    root, notes, out = market
    expected = prepare_market(root, notes, out)["fingerprint"]
    archive = shutil.make_archive(str(tmp_path / "market"), "zip", tmp_path, root.name)
    assert prepare_market(type(root)(archive), notes, tmp_path / "zip")["fingerprint"] == expected
    (root / "bounding_box_test").rename(root / "test")
    for file in (root / "bounding_box_train").rename(root / "train").glob("*.jpg"):
        (root / "train" / file.name[:4]).mkdir(exist_ok=True)
        (root / "train" / f"._{file.name}").write_bytes(b"x")
        file.rename(root / "train" / file.name[:4] / file.name.replace(".jpg", ".JPG"))
    assert prepare_market(root, notes, tmp_path / "other")["fingerprint"] == expected


def test_the_users_maps_are_used_and_recorded(market, tmp_path):
    maps = tmp_path / "maps"
    maps.mkdir()
    for file in market[0].glob("bounding*/*.jpg"):
        Image.new("L", (32, 64), 9).save(maps / f"{file.name.partition('.')[0]}.png")
    assert prepare_market(*market, parsing=maps, parsing_scheme="lip")["parsing"] == "maps:lip"
    assert (PreparedData(market[2]).parsing[0] == Part.PANTS).all()
    next(maps.glob("0001_*")).unlink()
    with pytest.raises(InputError, match="no map for 0001_"):
        prepare_market(*market[:2], tmp_path / "again", parsing=maps, parsing_scheme="lip")


def swap_axes(table):
    table.write_text(table.read_text().replace(HEADER, "name:keypoints_x:keypoints_y\n"))


def test_eight_label_maps_pass_through_under_their_own_scheme_only(market, tmp_path):
    maps = tmp_path / "maps"
    maps.mkdir()
    for file in market[0].glob("bounding*/*.jpg"):
        np.save(maps / file.name.partition(".")[0], np.full((128, 64), 6, np.uint8))
    with pytest.raises(InputError, match="their scheme is eight, not lip"):
        prepare_market(*market, parsing=maps, parsing_scheme="lip")
    assert prepare_market(*market, parsing=maps, parsing_scheme="eight:adgan")["parsing"] == "maps:eight:adgan"
    assert (PreparedData(market[2]).parsing[0] == 6).all()


def first_image(root):
    return min(root.glob("bounding_box_train/*.jpg"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root, notes: first_image(root).write_bytes(first_image(root).read_bytes()[:900]),
            "0001_.* not a readable",
        ),
        (lambda root, notes: first_image(root).unlink(), "lists 1 images that are not in"),
        (lambda root, notes: shutil.copy(first_image(root), root / "query"), "both the training and the test"),
        (
            lambda root, notes: shutil.copy(first_image(root), root / "query" / "photo.jpg"),
            "photo.jpg is not named like",
        ),
        (lambda root, notes: (notes / "market-annotation-train.csv").unlink(), "no market-annotation-train.csv"),
        (lambda root, notes: (notes / "market-pairs-test.csv").write_text("from,to\na.jpg,b.jpg"), "line 2: a.jpg"),
        (lambda root, notes: (notes / "market-pairs-test.txt").write_text("from,to\n"), "a header but no rows"),
        (lambda root, notes: swap_axes(notes / "market-annotation-train.csv"), "Are x and y swapped"),
    ],
)
def test_faults_are_named_and_leave_nothing(market, damage, message):
    damage(*market[:2])
    with pytest.raises(InputError, match=message):
        prepare_market(*market)
    assert sorted(path.name for path in market[2].parent.iterdir()) == ["Market-1501", "annotations"]


def test_existing_output_is_not_overwritten(market):
    with pytest.raises(InputError, match="exists and is not empty"):
        prepare_market(*market[:2], market[1])


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}a.jpg:{YS}:{XS}",
        f"\ufeff{HEADER}a.jpg: {YS}: {XS}\n\n".replace("\n", "\r\n"),
        f"Joints\n\nName;Keypoints_X;Keypoints_Y\n;;\nA.JPG;{XS};{YS}\n",
        f',name,keypoints_y,keypoints_x\n0,a.jpg,"{YS.replace(",", ".0,")}","{XS}"\n',
    ],
)
def test_joint_files_as_people_save_them(tmp_path, text):
    (tmp_path / "joints.csv").write_bytes(text.encode())
    joints = read_joints(tmp_path / "joints.csv")["a"]
    assert np.isnan(joints[0]).all()
    assert joints[1:3].tolist() == [[-5, 101], [2, 102]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}a.jpg:{YS}:[1, 2]", "line 2: a.jpg needs two lists of 18"),
        (f"{HEADER}a.jpg:{YS}:{XS}\na.jpg:{YS}:{XS}", "line 3: a.jpg is on line 2 already"),
        (f"{HEADER}a.jpg:{YS}", "line 2: expected"),
        (f"a.jpg:{YS}:{XS}", "no header"),
    ],
)
def test_bad_joint_files(tmp_path, text, message):
    (tmp_path / "joints.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_joints(tmp_path / "joints.csv")


def test_pairs_follow_the_header_not_the_column_order(tmp_path):
    (tmp_path / "pairs.csv").write_text("To\tFrom\na.jpg\tb.jpg\n")
    assert read_pairs(tmp_path / "pairs.csv", {"a": 0, "b": 1}).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("scheme", "label", "part"), [("lip", 10, Part.DRESS), ("cihp", 10, Part.UPPER_SKIN), ("atr", 16, 0)]
)
def test_palette_maps_are_read_by_index(tmp_path, scheme, label, part):
    image = Image.new("P", (4, 8), label)
    image.putpalette(range(255, -1, -1))
    image.save(tmp_path / "map.png")
    np.save(tmp_path / "map.npy", np.full((8, 4), label))
    assert all((read_parts(tmp_path / name, scheme) == part).all() for name in ("map.png", "map.npy"))
    with pytest.raises(InputError, match=f"has label {label}"):
        read_parts(tmp_path / "map.png", "eight")


@pytest.mark.parametrize(("mode", "colour"), [("L", 128), ("RGBA", (128, 128, 128, 255)), ("I;16", 128 * 257)])
def test_images_of_other_modes_and_sizes(tmp_path, mode, colour):
    Image.new(mode, (32, 64), colour).save(tmp_path / "a.png")
    assert np.array_equal(read_rgb(tmp_path / "a.png", (128, 64)), np.full((128, 64, 3), 128))
