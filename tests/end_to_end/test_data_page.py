"""The commands of docs/data.md as they stand, on rendered people laid out as each data set is."""

import json

import numpy as np
import pytest
from PIL import Image

from commands import ROOT, documented_commands
from photos import LIP, as_market, joint_table, market_attributes
from posesweep.model.data.prepared import PreparedData

COMMANDS = documented_commands(ROOT / "docs/data.md")
PEOPLE = range(48)  # Eight, with six views each.


def save(array, path, size=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).resize(size or array.shape[1::-1], Image.NEAREST).save(path)


def market(data, folder):
    as_market(data, folder / "IMAGES", folder / "DIR")
    (folder / "Market-1501-v15.09.15").symlink_to("IMAGES")
    (folder / "market-annotations").symlink_to("DIR")
    people = sorted(set(data.identities.tolist()))
    market_attributes(folder / "market_attribute.mat", (people[:18], {"upred": people}), (people[18:], {}))
    for record, labels in zip(data.records, data.parsing, strict=True):
        save(LIP[labels], folder / "MAPS" / f"{record['name']}.png")


def deepfashion(data, folder):
    names = [f"MEN/Tees_Tanks/id_{one // 6:08d}/01_{one % 6 + 1}_front" for one in PEOPLE]
    for one, name in enumerate(names):
        save(data.images[one], folder / "img" / f"{name}.jpg", (176, 256))
        save(LIP[data.parsing[one]], folder / "MAPS" / f"{name}.png", (176, 256))
    (folder / "DIR").mkdir()
    for side, some in (("train", PEOPLE[:36]), ("test", PEOPLE[36:])):
        poses = {f"{names[one]}.jpg": data.joints[one] * [176 / 64, 2] for one in some}
        (folder / "DIR" / f"fasion-annotation-{side}.csv").write_text(joint_table(poses))


def photos(data, folder, place="photos"):
    names = [f"person{one // 6}/{one}.jpg" for one in PEOPLE]
    for one, name in enumerate(names):
        save(data.images[one], folder / place / name)
    (folder / "joints.csv").write_text(joint_table(dict(zip(names, data.joints, strict=False))))
    return enumerate(names)


def cuhk_pedes(data, folder):
    splits = np.repeat(["train", "val", "test"], [30, 6, 12])
    entries = [
        {"split": splits[one], "captions": [data.records[one]["caption"]], "file_path": name, "id": one // 6}
        for one, name in photos(data, folder, "CUHK-PEDES/imgs")
    ]
    (folder / "CUHK-PEDES" / "reid_raw.json").write_text(json.dumps(entries))


def camera_list(data, folder):
    splits = ["train"] * 36 + ["query", *["gallery"] * 5] * 2
    rows = [f"photos/{name},{one // 6},{one % 3},{splits[one]}\n" for one, name in photos(data, folder)]
    (folder / "cameras.csv").write_text("path,identity,camera,split\n" + "".join(rows))


def msmt17(data, folder):
    for one, (part, side) in enumerate((("train", "train"), ("val", "train"), ("query", "test"), ("gallery", "test"))):
        person = int(part == "val")
        name = f"{person:04d}/{person:04d}_000_{one + 1:02d}_0303morning_0015_0.jpg"
        save(data.images[one], folder / "MSMT17_V1" / side / name)
        (folder / "MSMT17_V1" / f"list_{part}.txt").write_text(f"{name} {person}\n")


LAYOUTS = {
    "market": (market, 108),
    "deepfashion": (deepfashion, 36),
    "folder": (photos, 42),
    "cuhk-pedes": (cuhk_pedes, 36),
    "msmt17": (msmt17, 2),
    "csv": (camera_list, 36),
    "demo": (lambda data, folder: None, 720),
}


@pytest.mark.parametrize("words", COMMANDS, ids=[words[1] for words in COMMANDS])
def test_the_command_prepares_its_data(words, shell, demo_data):
    lay_out, train_images = LAYOUTS[words[1]]
    lay_out(PreparedData(demo_data), shell.folder)
    stand_in = ["--annotations", "joints.csv"] if words[1] == "folder" else []  # For the keypoint model.
    assert shell.json(*words, *stand_in)["train_images"] == train_images
    assert (shell.folder / words[words.index("--out") + 1] / "preview.png").is_file()
