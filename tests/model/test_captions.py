"""CUHK-PEDES and Market-1501's attributes, as small files in their formats."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from photos import market_attributes
from posesweep.model.data import market_captions
from posesweep.model.data.cuhk_pedes import prepare_cuhk_pedes, read_captions
from posesweep.model.data.prepared import PreparedData, person_or_image
from posesweep.model.errors import InputError
from posesweep.model.text.corpus import corpus_of


@pytest.fixture
def cuhk(demo_data, tmp_path):
    """Rendered people at twice their size, in three image formats."""
    data, root, entries, rows = PreparedData(demo_data), tmp_path / "CUHK-PEDES", [], ["name:keypoints_y:keypoints_x"]
    for position, record in enumerate(data.records[:48]):
        identity = int(data.identities[position]) - 1
        path = f"{('cam_a', 'Market')[identity % 2]}/{record['name']}.{('jpg', 'png', 'bmp')[position % 3]}"
        (root / "imgs" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(data.images[position]).resize((128, 256)).save(root / "imgs" / path)
        captions = [record["caption"], "He has\ndark  hair.", "A third."][: 2 + position % 2]
        split = "train" if identity < 5 else "val" if identity == 5 else "test"
        entries.append(
            {"split": split, "captions": captions, "file_path": path, "id": identity, "processed_tokens": []}
        )
        x, y = np.nan_to_num(2 * data.joints[position] + 0.5, nan=-1).T.tolist()
        rows.append(f"{path}:{y}:{x}")
    (root / "reid_raw.json").write_text(json.dumps(entries))
    (tmp_path / "joints.csv").write_text("\n".join(rows))
    return (
        root,
        entries,
        lambda out, images=root, **more: prepare_cuhk_pedes(
            images, tmp_path / out, annotations=tmp_path / "joints.csv", **more
        ),
    )


def test_its_splits_captions_and_joints_arrive(cuhk, demo_data, tmp_path):
    manifest, data, source = cuhk[2]("out"), PreparedData(tmp_path / "out"), PreparedData(demo_data)
    assert (manifest["train_pairs"], manifest["validation_pairs"], manifest["test_pairs"]) == (6 * 30, 30, 2 * 30)
    first = [record["name"] for record in data.records].index(f"cam_a/{source.records[0]['name']}")
    assert data.records[first]["caption"].splitlines() == [source.records[0]["caption"], "He has dark hair."]
    np.testing.assert_allclose(data.joints[first], source.joints[0], atol=1e-3)
    assert "hair" in corpus_of(data).vocabulary.words and manifest["captions"] == "written"
    borrowed = set(map(person_or_image, data.qualified_names(data.positions("train"))))
    assert person_or_image("market-1501/0002_c6s3_000151_01") in borrowed


def test_a_copy_in_parts_as_people_save_it_is_the_same(cuhk):
    root, entries, prepare = cuhk
    clean = prepare("clean")["fingerprint"]
    (root / "reid_raw.json").unlink()
    for split in ("train", "val", "test"):
        own = [
            e | {"file_path": e["file_path"].replace("/", "\\").upper(), "id": str(e["id"])}
            for e in entries
            if e["split"] == split
        ]
        (root / f"{split}_reid.json").write_text(json.dumps(own + own[:1], indent=1), "utf-8-sig", newline="\r\n")
    assert prepare("parts", root / "imgs")["fingerprint"] == clean


def test_faults_are_named_and_leave_nothing(cuhk, tmp_path):
    root, entries, prepare = cuhk
    for changed, cause in (
        ([*entries, entries[0] | {"id": 99}], "entry 49: .* another id"),
        ([entries[0], {"id": 1}], "entry 2, file_path: Field required"),
        ([*entries, entries[0] | {"file_path": "cam_a/gone.jpg"}], "such as cam_a/gone.jpg"),
        ({"annotations": entries}, "should be a valid list"),
    ):
        (root / "reid_raw.json").write_text(json.dumps(changed))
        with pytest.raises(InputError, match=cause):
            prepare("out")
        assert not (tmp_path / "out").exists()


@given(st.lists(st.text(), max_size=4))
def test_any_caption_becomes_one_line(tmp_path_factory, captions):
    file = tmp_path_factory.getbasetemp() / "captions.json"
    file.write_text(json.dumps([{"id": 1, "file_path": "a/b.jpg", "split": "Train", "captions": captions}]))
    read = read_captions([file])["a/b"].captions
    assert "\n".join(read).splitlines() == read and {tuple(one.split()) for one in read} == {
        tuple(c.split()) for c in captions
    } - {()}


def test_attributes_are_read_by_name_and_composed(tmp_path):
    train = {"gender": [7], "upred": [7], "downblue": [2, 7], "clothes": [2], "up": [2], "down": [2], "backpack": [2]}
    market_attributes(tmp_path / "a.mat", ([2, 7], train), ([1], {"upgreen": [1], "clothes": [1]}))
    people = market_captions.read_attributes(tmp_path / "a.mat")
    texts = {identity: market_captions.compose(person, "image") for identity, person in people.items()}
    assert all(part in texts[2] for part in (" man ", "a short-sleeved shirt", "blue shorts", "carrying a backpack."))
    assert all(part in texts[7] for part in ("woman", "a red long-sleeved shirt", "a blue skirt"))
    assert "a green long-sleeved shirt" in texts[1]
    (tmp_path / "a.mat").write_text("not this")
    with pytest.raises(InputError, match="is not Market-1501's market_attribute"):
        market_captions.read_attributes(tmp_path / "a.mat")
