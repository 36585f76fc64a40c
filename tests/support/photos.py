"""Rendered people as users hold photos, and tiny models of the real Hugging Face classes."""

import json

import numpy as np
import torch
from PIL import Image
from scipy.io import savemat

from posesweep.model.data.market_captions import _FIELDS

LIP = np.array([0, 2, 13, 5, 14, 6, 9, 16], np.uint8)  # Our eight classes, as LIP and CIHP number them.
MARKET_FOLDERS = {
    "train": "bounding_box_train",
    "validation": "bounding_box_train",
    "gallery": "bounding_box_test",
    "query": "query",
}


def joint_table(poses):
    """From joints by file name."""
    lines = ["name:keypoints_y:keypoints_x"]
    for name, joints in poses.items():
        xs, ys = np.where(np.isnan(joints), -1, joints.astype(float)).T.tolist()
        lines.append(f"{name}:{ys}:{xs}")
    return "\n".join(lines) + "\n"


def openpose(*people):
    rows = [np.nan_to_num(np.c_[joints, np.isfinite(joints[:, 0])]).ravel().tolist() for joints in people]
    return json.dumps({"version": 1.3, "people": [{"pose_keypoints_2d": row} for row in rows]})


def export_images(data, positions, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for position in positions:
        Image.fromarray(data.images[position]).save(folder / f"{data.records[position]['name']}.png")
    return folder


def as_market(data, root, notes):
    """With its junk, its distractor and its doubled suffix."""
    tables = {"bounding_box_train": joint_table({}), "bounding_box_test": joint_table({}), "query": ""}
    extra = [
        (0, "-1_c1s1_000001_00", "gallery"),
        (1, "-1_c1s1_000002_00", "gallery"),
        (2, "0000_c1s1_000001_00", "gallery"),
    ]
    for position, name, split in [*((i, r["name"], r["split"]) for i, r in enumerate(data.records)), *extra]:
        folder, file = root / MARKET_FOLDERS[split], f"{name}.jpg" + ".jpg" * (position == 130)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "Thumbs.db").write_bytes(b"x")
        Image.fromarray(data.images[position]).save(folder / file, "JPEG")
        xs, ys = np.nan_to_num(data.joints[position].clip(0), nan=-1).astype(int).T.tolist()
        tables[folder.name] += f"{file}: {ys}: {xs}\n"
    notes.mkdir()
    (notes / "market-annotation-train.csv").write_text(tables["bounding_box_train"])
    (notes / "market-annotation-test.csv").write_text(tables["bounding_box_test"])


def market_attributes(path, train, test):
    """Each side is its identities, and for some attributes the people who have them. As in the real file, the
    sides list their attributes in different orders."""

    def side(order, identities, having):
        fields = {name: [1 + (identity in having.get(name, ())) for identity in identities] for name in order}
        return fields | {"image_index": np.array([f"{identity:04d}" for identity in identities], object)}

    savemat(path, {"market_attribute": {"train": side(_FIELDS, *train), "test": side(_FIELDS[::-1], *test)}})


def in_a_scene(image, joints, zoom=3, corner=(410, 90)):
    """The person, enlarged, somewhere in a wide picture."""
    scene = Image.new("RGB", (900, 640), "white")
    scene.paste(Image.fromarray(image).resize((image.shape[1] * zoom, image.shape[0] * zoom)), corner)
    return scene, (joints + 0.5) * zoom - 0.5 + corner


def keypoint_model(folder, confidence):
    """Its heatmaps are noise around `confidence`."""
    from transformers import VitPoseConfig, VitPoseForPoseEstimation, VitPoseImageProcessor
    from transformers.models.vitpose_backbone import VitPoseBackboneConfig

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": [64, 48]}
    backbone = VitPoseBackboneConfig(**shape, out_indices=[1])
    model = VitPoseForPoseEstimation(VitPoseConfig(backbone_config=backbone, num_labels=17))
    torch.nn.init.normal_(model.head.conv.weight, std=0.005)
    torch.nn.init.constant_(model.head.conv.bias, confidence)
    model.save_pretrained(folder)
    VitPoseImageProcessor(size={"height": 64, "width": 48}).save_pretrained(folder)
    return str(folder)


def parsing_model(folder, labels, answer):
    """It gives every pixel the label `answer`."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

    shape = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    model = SegformerForSemanticSegmentation(SegformerConfig(**shape, num_labels=labels))
    model.decode_head.classifier.bias.data[answer] = 100
    model.save_pretrained(folder)
    SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return str(folder)
