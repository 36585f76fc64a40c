import numpy as np
import pytest
from PIL import Image

from posesweep.model.data.camera_lists import prepare_csv, prepare_msmt17
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError

ROWS = [
    ("-1", "door", "train"),
    ("-1", "hall", "train"),
    ("0000", "door", "Train"),
    ("Zoë", "door", "query"),
    ("Zoë", "hall", "gallery"),
]


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (100, 200)).save(path)


@pytest.fixture
def table(tmp_path):
    for number in range(len(ROWS)):
        picture(tmp_path / "photos" / f"{number}.jpg")
    rows = "".join(f"photos\\{number}.jpg;{';'.join(row)}\r\n" for number, row in enumerate(ROWS))
    (tmp_path / "list.csv").write_text(f"Path;Identity;Camera;Split\r\n{rows}", encoding="utf-8-sig")
    return tmp_path / "list.csv"


def test_a_csv_needs_no_joints_and_has_no_special_identities(table, tmp_path):
    manifest = prepare_csv(table, tmp_path / "out", size=(64, 32))
    data = PreparedData(tmp_path / "out")
    assert (manifest["train_images"], manifest["train_pairs"], manifest["images_without_joints"]) == (3, 0, 5)
    assert (data.identities.tolist(), data.cameras.tolist(), data.size) == ([1, 1, 2, 3, 3], [1, 2, 1, 1, 2], (64, 32))


def test_joints_move_from_each_images_own_frame(table, tmp_path):
    ys, xs = str([149.5] * 18), str([49.5] * 18)
    (tmp_path / "joints.csv").write_text(f"name:keypoints_y:keypoints_x\n0.jpg:{ys}:{xs}\n1.jpg:{ys}:{xs}\n")
    assert prepare_csv(table, tmp_path / "out", tmp_path / "joints.csv", (64, 32))["train_pairs"] == 2
    np.testing.assert_allclose(PreparedData(tmp_path / "out").joints[0, 0], [15.5, 47.5])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("photos/9.jpg;a;door;train", "line 7: .*9.jpg does not exist"),
        ("photos/0.jpg;-1;door;train", "line 7: .* listed already, in .* line 2"),
        ("photos/0.jpg;-1;door;query", "identity -1 is in both"),
        ("photos/../photos/0.jpg;b;door;gallery", "listed already"),
        ("photos/0.jpg;0;door;query", "is identity '0' the same as '0000'"),
        ("photos/0.jpg;b;N/A;query", "the camera is missing"),
        ("photos/0.jpg;a;door;val", "the split is 'val'"),
    ],
)
def test_bad_rows(table, tmp_path, row, message):
    table.write_bytes(table.read_bytes() + row.encode())
    with pytest.raises(InputError, match=message):
        prepare_csv(table, tmp_path / "out")


def test_msmt17_numbers_its_training_and_test_identities_alike(tmp_path):
    root = tmp_path / "download" / "MSMT17_V1"
    for part, side, identity, camera in (
        ("train", "train", 0, 1),
        ("val", "train", 1, 2),
        ("query", "test", 0, 3),
        ("gallery", "test", 0, 15),
    ):
        name = f"{identity:04d}/{identity:04d}_000_{camera:02d}_0303morning_0015_0.jpg"
        picture(root / side / name)
        (root / f"list_{part}.txt").write_text(f"{name} {identity}\n\n")
    assert prepare_msmt17(root.parent, tmp_path / "out", size=(32, 16))["train_images"] == 2
    data = PreparedData(tmp_path / "out")
    assert len(set(data.identities)) == 3 and data.identities[2] == data.identities[3] and len(set(data.cameras)) == 4
