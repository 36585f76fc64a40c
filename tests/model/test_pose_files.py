import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photos import openpose
from posesweep.model.data.framing import around_person, full_height, whole
from posesweep.model.data.pose_files import parse_pose, pose_in_picture
from posesweep.model.errors import InputError

# The left of the body is on the right of the picture, and the left ear is hidden.
NAMED = {
    "nose": (32, 12), "left_eye": (34, 10), "right_eye": (30, 10), "left_ear": None, "right_ear": (28, 11),
    "left_shoulder": (42, 26), "right_shoulder": (22, 24), "left_elbow": (46, 44), "right_elbow": (18, 45),
    "left_wrist": (47, 60), "right_wrist": (17, 61), "left_hip": (38, 64), "right_hip": (26, 65),
    "left_knee": (39, 90), "right_knee": (25, 91), "left_ankle": (40, 116), "right_ankle": (24, 117),
}  # fmt: skip
ORDER = "nose neck R_shoulder R_elbow R_wrist L_shoulder L_elbow L_wrist R_hip R_knee R_ankle L_hip L_knee L_ankle"
POINTS = [
    (NAMED | {"neck": (32, 25)})[name.replace("R_", "right_").replace("L_", "left_")]
    for name in f"{ORDER} R_eye L_eye R_ear L_ear".split()
]
JOINTS = np.array([point or (np.nan, np.nan) for point in POINTS], np.float32)


def flat(points, scale=(1, 1)):
    return [value for point in points for value in ((*np.divide(point, scale), 0.9) if point else (0, 0, 0))]


COCO = {"keypoints": flat(NAMED.values())}
STRAY = np.where(np.arange(18)[:, None] < 2, JOINTS, np.nan)


@pytest.mark.parametrize(
    "content",
    [
        openpose(JOINTS),
        openpose(STRAY, JOINTS),
        openpose(JOINTS).replace("pose_keypoints_2d", "pose_keypoints").encode("utf-8-sig"),
        {"people": [{"pose_keypoints_2d": flat([*POINTS[:8], (32, 64), *POINTS[8:], *[(5, 5)] * 6])}]},
        [{"people": [{"pose_keypoints_2d": flat(POINTS, (64, 128))}], "canvas_height": 128, "canvas_width": 64}],
        COCO,
        [COCO | {"score": 0.9}],
        {"images": [{"height": 128, "width": 64}], "annotations": [COCO, {"keypoints": [0] * 51}]},
        POINTS,
        [value for point in POINTS for value in point or (None, None)],
        [point or (-1, -1) for point in POINTS],
    ],
)
def test_every_form_gives_the_same_joints(content):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    np.testing.assert_allclose(parse_pose(text, "a.json").joints, JOINTS, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (openpose(), "No person was found in a.json"),
        (json.dumps([[-1, -1]] * 18), "No person was found"),
        (openpose(JOINTS, JOINTS + 90), "holds 2 people"),
        (openpose(JOINTS / 128), "fractions of a picture"),
        (json.dumps(POINTS[:12]), "it has 12 points"),
        ("name:keypoints_y", "not OpenPose or COCO JSON"),
    ],
)
def test_what_is_ambiguous_or_empty_is_named(content, message):
    with pytest.raises(InputError, match=message):
        parse_pose(content, "a.json")


KEYS = st.sampled_from(["people", "keypoints", "annotations", "images", "canvas_height", "canvas_width", "height"])
ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=18) | st.dictionaries(KEYS, inner),
)


@given(ANY_JSON)
def test_any_other_json_is_an_input_error(content):
    with pytest.raises(InputError):
        parse_pose(json.dumps(content), "a.json")


def test_joints_of_another_picture_are_refused():
    with pytest.raises(InputError, match="Are x and y swapped"):
        pose_in_picture(parse_pose(openpose(JOINTS[:, ::-1]), "a"), (128, 64), "a.jpg")


@given(st.floats(1, 20), st.floats(0, 2000), st.floats(0, 2000))
def test_a_person_is_framed_alike_wherever_they_stand(zoom, left, top):
    moved = JOINTS * zoom + np.array([left, top], np.float32)
    framed = around_person(moved, (5000, 5000), (128, 64)).joints(moved, (128, 64))
    np.testing.assert_allclose(framed, around_person(JOINTS, (900, 900), (128, 64)).joints(JOINTS, (128, 64)), atol=1.5)
    assert 8 < np.nanmin(framed[:, 1]) < 20 and 110 < np.nanmax(framed[:, 1]) < 124


def test_a_ready_crop_stays_whole():
    assert around_person(JOINTS * 2, (256, 128), (128, 64)) == whole((256, 128))
    assert around_person(JOINTS, None, (128, 64)) == whole((128, 64))


def test_deepfashions_narrow_frame_is_columns_40_to_215():
    assert full_height((256, 256), (256, 176)).joints(np.array([[40, 9], [215, 9]]), (256, 176))[:, 0].tolist() == [
        0,
        175,
    ]
    assert full_height((1101, 750), (256, 176)) == whole((1101, 750))
