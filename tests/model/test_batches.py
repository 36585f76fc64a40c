import numpy as np
import pytest
import torch
from torch.testing import assert_close

from posesweep.model.data.batches import draw_positions, heatmaps
from posesweep.model.data.demo.prepare import prepare_demo
from posesweep.model.data.parsing import Part, layout_from_skeleton
from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.skeleton import Joint


def test_heatmaps_are_gaussians_of_peak_one_and_zero_where_missing():
    joints = torch.full((1, 18, 2), torch.nan)
    joints[0, 3] = torch.tensor([10.0, 40.0])
    maps = heatmaps(joints, (128, 64), 6)[0]
    rows, columns = torch.meshgrid(torch.arange(128), torch.arange(64), indexing="ij")
    assert_close(maps[3], torch.exp(-((columns - 10) ** 2 + (rows - 40) ** 2) / 72))
    assert maps[3, 40, 10] == 1 and maps[[0, 1, 2, *range(4, 18)]].abs().sum() == 0


def test_a_flip_mirrors_image_and_parsing_and_swaps_sides(loader):
    pairs = loader.data.pairs("train")[:2]
    plain, flipped = loader.batch(pairs), loader.batch(pairs, np.array([True, False]))
    assert torch.equal(flipped.source[0], plain.source[0].flip(-1)) and torch.equal(flipped.source[1], plain.source[1])
    assert torch.equal(flipped.target_parsing[0], plain.target_parsing[0].flip(-1))
    for joint in Joint:
        other = joint.name.replace("LEFT", "RIGHT") if "LEFT" in joint.name else joint.name.replace("RIGHT", "LEFT")
        assert_close(flipped.target_pose[0, joint], plain.target_pose[0, Joint[other]].flip(-1))


def test_each_pass_holds_every_pair_once_in_a_new_order():
    first, second = np.concatenate([draw_positions(10, 4, seed=1, step=step) for step in range(5)]).reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10)) and list(first) != list(second)
    assert list(draw_positions(10, 4, seed=2, step=0)) != list(first[:4])


def test_rendered_joints_lie_on_the_parts_they_belong_to(demo_data):
    data = PreparedData(demo_data)
    for joint, parts in (
        (Joint.NECK, {Part.TOP, Part.HAIR, Part.UPPER_SKIN}),
        (Joint.LEFT_KNEE, {Part.PANTS, Part.DRESS}),
    ):
        x, y = data.joints[:, joint].round().astype(int).T
        assert np.isin(data.parsing[np.arange(len(x)), y, x.clip(0, 63)], list(parts)).mean() > 0.9
    assert set(np.unique(data.parsing)) == set(Part)


def test_demo_has_disjoint_splits_captions_and_cross_camera_matches(demo_data):
    data = PreparedData(demo_data)
    people = {split: set() for split in ("train", "validation", "query", "gallery")}
    for record, identity in zip(data.records, data.identities, strict=True):
        people[record["split"]].add(identity)
        assert "shirt" in record["caption"]
    assert people["query"] == people["gallery"] and sum(map(len, people.values())) == 24 + len(people["query"])
    assert len({record["camera"] for record in data.records if record["name"].startswith("0024")}) == 4
    assert data.manifest["synthetic"] is True


def test_the_fingerprint_follows_the_seed_and_not_the_path(tmp_path):
    a, b, c = (
        prepare_demo(tmp_path / name, seed, 8, 4)["fingerprint"] for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert a == b != c


@pytest.mark.parametrize("joints", [np.full((18, 2), np.nan), np.full((18, 2), 20.0), np.full((18, 2), -40.0)])
def test_the_skeleton_layout_takes_missing_collapsed_and_outside_joints(joints):
    layout = layout_from_skeleton(joints.astype(np.float32), (128, 64))
    assert layout.shape == (128, 64) and layout.any() == (joints[0, 0] == 20)


def test_the_skeleton_layout_covers_the_rendered_top(demo_data):
    data = PreparedData(demo_data)
    drawn, true = (
        np.stack([layout_from_skeleton(j, (128, 64)) for j in data.joints]) == Part.TOP,
        data.parsing == Part.TOP,
    )
    assert (drawn & true).sum() / (drawn | true).sum() > 0.6
