"""Files that are damaged, enormous or made to harm: each gets a message, quickly."""

import json
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from posesweep.model.data import archives, prepared
from posesweep.model.data.annotations import check_frame, read_joints, read_rows
from posesweep.model.data.files import open_rgb
from posesweep.model.data.finding import find_files
from posesweep.model.data.pose_files import Pose, parse_pose, pose_in_picture
from posesweep.model.errors import InputError
from posesweep.model.generation.trained import TrainedGenerator

CELL = (
    st.text(st.characters(categories=("L", "N"), include_characters=' ,;:"._-'), min_size=1).map(str.strip).filter(bool)
)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"), st.booleans(), st.booleans())
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, rows, separator, windows, index):
    def line(*cells):
        return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells[not index :])

    lines = ["My pairs", "", line("", "From", "TO"), *(line(str(n), *row) for n, row in enumerate(rows)), separator, ""]
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_text("\n".join(lines), "utf-8-sig" if windows else "utf-8", newline="\r\n" if windows else "\n")
    assert list(read_rows(path, ("from", "to"))) == [(number, list(row)) for number, row in enumerate(rows, 4)]


@given(st.text('name:keypoints_xy[]",0123456789-. \n', max_size=200))
def test_any_other_joint_table_is_an_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "joints.csv"
    path.write_text("name:keypoints_y:keypoints_x\n" + text)
    with pytest.raises(InputError, match=r"joints\.csv"):
        read_joints(path)


def test_an_open_quote_does_not_swallow_the_rows_after_it(tmp_path):
    (tmp_path / "t.csv").write_text('from,to,note\na,b,\nc,d,"tall\ne,f,\n')
    with pytest.raises(InputError, match="line 3: a quote"):
        list(read_rows(tmp_path / "t.csv", ("from", "to")))


def test_one_stray_joint_and_a_repeated_key_are_refused(tmp_path):
    joints = np.linspace((5, 5), (60, 120), 18)
    stray = np.vstack([joints[:17], (9e5, 50)])
    with pytest.raises(InputError, match="a joint of b"):
        check_frame(tmp_path, {"a": joints, "b": stray}, (128, 64))
    with pytest.raises(InputError, match="reach x=900000"):
        pose_in_picture(Pose(stray), (128, 64), "photo")
    with pytest.raises(InputError, match="'keypoints' stands twice"):
        parse_pose(f'{{"keypoints": [], "keypoints": {joints.tolist()}}}', "file")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["../a.jpg"], "outside"),
        (["/a.jpg"], "outside"),
        (["C:\\a.jpg"], "outside"),
        (["p/a.jpg", "p\\a.jpg"], "twice"),
        ("abc", "limits"),
    ],
)
def test_archives(tmp_path, monkeypatch, names, cause):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 2)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    with pytest.raises(InputError, match=cause), archives.unpacked(tmp_path / "a.zip"):
        pass


def test_a_fault_inside_an_archive_is_named_by_the_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("p\\a.jpg", "x")
    with (
        pytest.raises(InputError, match=r"a\.zip/p/a\.jpg is not a readable"),
        archives.unpacked(tmp_path / "a.zip") as root,
    ):
        open_rgb(root / "p" / "a.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pictures(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    png, header = (tmp_path / "huge.png").read_bytes(), b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 0, 0, 0, 0)
    (tmp_path / "huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    Image.new("F", (4, 4), 0.8).save(tmp_path / "float.tif")
    Image.new("L", (4, 4)).save(tmp_path / "program.jpg", "EPS")
    for name, cause in (
        ("huge.png", "limit is 120,000,000"),
        ("float.tif", "32-bit"),
        ("program.jpg", "cannot identify"),
    ):
        with pytest.raises(InputError, match=cause):
            open_rgb(tmp_path / name)


def test_a_link_that_loops(tmp_path):
    (tmp_path / "again").symlink_to(".")
    with pytest.raises(InputError, match="again is a link"):
        find_files(tmp_path, None)


def test_too_many_frames_of_one_person():
    records = [prepared.Record("frame", 1, 1, "train", np.ones((18, 2)))] * 8000
    with pytest.raises(InputError, match="alone has 8,000 images"):
        prepared.pairs_in_splits(records)


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("config", {"generator": {"name": "dsat", "width": 512, "kernels": [3] * 8}}, "far larger"),
        ("config", {"generator": {"name": "dsat", "kernels": [2001] * 4}}, "far larger"),
        ("config", {"generator": {"name": "os:system"}}, "names outside code"),
        ("config", {"size": [10**6, 10**6]}, "less than or equal to 2048"),
        ("data", {"size": [10**6, 10**6]}, "is damaged"),
    ],
)
def test_a_strangers_checkpoint(trained, tmp_path, key, change, cause):
    path = shutil.copytree(trained, tmp_path / "theirs") / "checkpoint.json"
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {key: document[key] | change}))
    with pytest.raises(InputError, match=cause):
        TrainedGenerator(path.parent, torch.device("cpu"))
