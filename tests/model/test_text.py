import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from posesweep.model.context import LocalContext, local_path
from posesweep.model.data.batches import Loader
from posesweep.model.data.demo.people import draw_people, draw_pose
from posesweep.model.data.demo.render import place, visible_joints
from posesweep.model.data.parsing import Part
from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.skeleton import MIRRORED
from posesweep.model.errors import InputError
from posesweep.model.text import colour_scores
from posesweep.model.text.colours import recoloured
from posesweep.model.text.corpus import corpus_of
from posesweep.model.text.directions import Sentence
from posesweep.model.text.edits import EditsConfig, edited
from posesweep.model.text.garments import BOTTOM, TOP, named_garments
from posesweep.model.text.image_networks import ImageGenerator, ImageNetworkConfig, Painted, similarity_loss
from posesweep.model.text.layers import TextEncoder, discs
from posesweep.model.text.orientation import ORIENTATIONS, phrase
from posesweep.model.text.pose_networks import _peaks
from posesweep.model.text.pose_scores import paired_distance
from posesweep.model.text.words import check_length, split
from tiny import run_task, tiny_text
from workers import losses


@pytest.fixture
def corpus(demo_data):
    return corpus_of(PreparedData(local_path(str(demo_data))))


def test_texts_as_people_type_them():
    assert split(" A MAN,\nin a grey T-shirt\u00a0\uff52\uff45\uff44!") == split("a man in a gray t shirt red")
    for text, cause in (("", "empty"), (" ,. ", "empty"), ("red " * 121, "too long"), ("x" * 10**7, "too long")):
        with pytest.raises(InputError, match=cause):
            check_length(text)


@pytest.mark.parametrize(
    ("caption", "colours"),
    [
        ("A man in a red striped short-sleeved shirt and blue pants.", {TOP: "red", BOTTOM: "blue"}),
        ("She has black hair and a pink polo shirt, grey shorts and white shoes", {TOP: "pink", BOTTOM: "gray"}),
        ("a blue and white stripe tank top, a pair of green pants", {BOTTOM: "green"}),
        ("a white shirt under a black jacket, with jeans", {}),
        ("black shoes and a shirt with an orange skirt", {}),
        ("a black backpack over his shirt, red glasses on top of his head", {}),
        ("a woman in a long red dress and black dress shoes", {TOP: "red", BOTTOM: "red"}),
    ],
)
def test_garments_are_named_only_where_there_is_no_doubt(caption, colours):
    words = split(caption)
    assert {garment: words[named.colour] for garment, named in named_garments(words).items()} == colours


@given(st.integers(0, 7), st.integers(0, 1000))
def test_every_training_phrase_is_read_as_its_orientation(way, seed):
    assert Sentence.of("a man, " + " ".join(phrase(way, np.random.default_rng(seed)))).orientation() == way


@pytest.mark.parametrize(
    ("text", "way"),
    [
        ("a man in a red shirt, toward the left", "left"),
        ("Walking slowly to the right hand side of the picture.", "right"),
        ("turn him left", "left"),
        ("looking at the camera", "forward"),
        ("seen from behind", "backward"),
        ("with her back to the camera", "backward"),
        ("walks away from the camera and to the left", "backward left"),
        ("a bag in her left hand", None),
        ("a hat on his head, back pack", None),
        ("he is walking, right arm raised", None),
    ],
)
def test_directions_as_people_give_them(text, way):
    assert Sentence.of(text).orientation() == (way and ORIENTATIONS.index(way))


@pytest.mark.parametrize("text", ["not facing the camera", "facing his left", "facing left, walking right"])
def test_ambiguous_directions_are_refused(text):
    with pytest.raises(InputError, match=r"direction|viewer"):
        Sentence.of(text).orientation()


def test_clusters_are_the_directions_in_which_rendered_people_really_face(corpus):
    random = np.random.default_rng(1)
    poses = [draw_pose(person, random) for person in draw_people(200, random)]
    truth = [round(np.arctan2(pose[0, 0], pose[0, 2]) / (np.pi / 4)) % 8 for pose in poses]
    assert (
        corpus.basic_poses.orientations(np.stack([visible_joints(*place(p, random)) for p in poses])).tolist() == truth
    )
    nose, neck = corpus.basic_poses.joints[ORIENTATIONS.index("left"), :2, 0]
    assert nose < neck - 3, "left is the viewer's"


def test_joints_come_back_from_their_discs(corpus):
    joints = torch.tensor(corpus.data.joints[:20]).clamp(6, 121)
    joints[..., 0] = joints[..., 0].clamp(max=57)
    places, seen = _peaks(discs(joints, (128, 64)))
    assert seen.equal(joints[..., 0].isfinite()) and (places - joints)[seen].abs().max() < 0.2


def test_the_paired_distance_forgives_place_and_side_but_not_shape(corpus):
    real = corpus.data.joints[:5]
    assert paired_distance(real[:, MIRRORED] + 7, real, (128, 64)) == pytest.approx(0, abs=1e-4)
    whole = np.nan_to_num(real[:1], nan=9)
    moved = whole.copy()
    moved[0, 1] += (3, 4)
    assert paired_distance(moved, whole, (128, 64)) == pytest.approx(5 / 18)
    assert paired_distance(moved, whole, (64, 32)) == pytest.approx(10 / 18)


def test_padding_changes_neither_words_nor_pictures(corpus):
    torch.manual_seed(0)
    short, padded = torch.tensor([[3, 1, 2]]), torch.tensor([[3, 1, 2, 0, 0]])
    encoder = TextEncoder(5, 8)
    torch.testing.assert_close(encoder(padded)[0][:, :3], encoder(short)[0])
    torch.testing.assert_close(encoder(padded)[1], encoder(short)[1])
    batch = Loader(corpus.data, (32, 16), 1, torch.device("cpu")).batch(np.array([[0, 1]]))
    for single, scales in ((False, 3), (True, 1)):
        config = ImageNetworkConfig(text_width=8, widths=(4, 6, 8), single_attention=single)
        network = ImageGenerator(config, "batch", 5).eval()
        one, two = (
            network(batch.source, batch.source_joints, batch.target_joints, tokens) for tokens in (short, padded)
        )
        torch.testing.assert_close(one.images, two.images)
        assert len(two.attention) == scales and not any(weights[:, 3:].any() for weights in two.attention)
        torch.testing.assert_close(two.attention[0].sum(dim=1), torch.ones(1, 4, 2))


def test_the_similarity_loss_is_the_papers():
    torch.manual_seed(0)
    regions, words, lengths, people = (
        [torch.randn(3, 5, 4), torch.randn(3, 2, 4)],
        torch.randn(3, 6, 4),
        [6, 2, 4],
        [7, 7, 8],
    )
    scores = torch.zeros(3, 3)
    for image, text in np.ndindex(3, 3):
        for scale in regions:
            v, e = scale[image].T, words[text, : lengths[text]].T
            c = v @ (v.T @ e).softmax(dim=0)
            scores[image, text] += torch.cosine_similarity(c, e, dim=0).exp().sum().log()
    expected = 0
    for own in range(3):
        rivals = [other for other in range(3) if other == own or people[other] != people[own]]
        expected += (scores[own, rivals].logsumexp(0) + scores[rivals, own].logsumexp(0) - 2 * scores[own, own]) / 3
    present = torch.arange(6) < torch.tensor(lengths)[:, None]
    torch.testing.assert_close(similarity_loss(regions, words, present, torch.tensor(people)), expected)


def test_an_edited_caption_stays_true_of_the_target_and_what_it_leaves_out_stays_in_the_source(corpus):
    random, words, kinds = np.random.default_rng(0), split("a man in a red shirt and blue pants"), set()
    for _ in range(200):
        edit = edited(words, EditsConfig(), corpus.wardrobe, random)
        named = {garment: edit.words[one.colour] for garment, one in named_garments(edit.words).items()}
        in_source, in_target = np.isfinite(edit.colours[:, TOP, 0])
        kinds.add((TOP in named, in_source, in_target))
        assert in_target == (named.get(TOP, "red") != "red")
        if in_target:
            examples, shade = corpus.wardrobe.examples[TOP][named[TOP]], edit.colours[1, TOP]
            assert (examples.min(axis=0) <= shade).all() and (shade <= examples.max(axis=0)).all()
    assert kinds == {(True, True, False), (True, False, True), (True, False, False), (False, False, False)}


@pytest.mark.parametrize("exact", [True, False])
def test_recolouring_changes_one_garment(corpus, exact):
    batch = Loader(corpus.data, (64, 32), 1, torch.device("cpu")).batch(corpus.pairs("train")[::40])
    name = next(iter(corpus.wardrobe.examples[TOP]))
    colours = torch.full((len(batch.source), 2, 3), torch.nan)
    colours[:, TOP] = torch.tensor(corpus.wardrobe.shade(TOP, name, np.random.default_rng(0)))
    changed = recoloured(batch.source, batch.source_parsing, batch.source_joints, colours, exact)
    assert (corpus.wardrobe.judge(changed, batch.source_joints)[:, TOP] == name).mean() > 0.85
    assert not ((changed - batch.source) * batch.source_parsing[:, [Part.PANTS]]).any()


def test_the_colour_score_tells_an_obedient_painter_from_one_that_copies_or_overpaints(corpus):
    class Cheat:
        """Paints flat halves: the named colours, and for the rest what `fill` gives."""

        basic_poses, size, device = corpus.basic_poses, (64, 32), torch.device("cpu")

        def __call__(self, source, source_joints, target_joints, texts):
            images = torch.zeros_like(source)
            for image, words, joints in zip(images, texts, target_joints, strict=True):
                hips = int(joints[8, 1]) - 1
                for garment, named in named_garments(words).items():
                    rows = slice(hips) if garment == TOP else slice(hips, None)
                    shade = corpus.wardrobe.examples[garment].get(words[named.colour], np.zeros((1, 3))).mean(axis=0)
                    image[:, rows] = torch.tensor(shade)[:, None, None]
            return Painted(images, None, None, [])

    pairs = corpus.sample("train", 60)
    scores = {name: values.mean() for name, values in colour_scores.colour_scores(Cheat(), None, corpus, pairs).items()}
    assert scores["colour_shown"] > 0.95 and scores["colour_edit"] > 0.95 and scores["colour_edit_alone"] < 0.4
    assert colour_scores.unedited_scores(corpus, pairs, (64, 32))["colour_edit"] < 0.05
    assert colour_scores.judge_accuracy(corpus, corpus.training_images, (64, 32))["accuracy"] > 0.95


@pytest.mark.parametrize("task", ["text_to_pose", "text_to_image"])
def test_a_resumed_run_equals_an_uninterrupted_one(demo_data, tmp_path, task):
    whole = run_task(tiny_text(demo_data, task), LocalContext(tmp_path / "whole"))
    for stop_at in (2, None):
        parts = run_task(
            tiny_text(demo_data, task), LocalContext(tmp_path / "parts", lambda step, _, at=stop_at: step == at)
        )
    assert losses(parts.folder) == losses(whole.folder)
    assert len({(run.checkpoint / "generator.safetensors").read_bytes() for run in (whole, parts)}) == 1


@pytest.mark.parametrize("output", ["heatmaps", "coordinates"])
def test_stage_one_learns_to_face_where_the_phrase_says(demo_data, tmp_path, output):
    values = tiny_text(demo_data, "text_to_pose") | {
        "steps": 200,
        "batch_size": 16,
        "log_every": 100,
        "decay_from": 0.5,
    }
    values |= {"network": {"output": output, "text_width": 32, "width": 8}, "loss": {"adversarial": 0}}
    values |= {"optimizer": {"learning_rate": 1e-2}, "validation": {"pairs": 64}}
    metrics = run_task(values, LocalContext(tmp_path)).metrics
    assert metrics["val/orientation_accuracy"] > 0.6 and metrics["val/pose_distance"] < 6  # By chance: 0.125 and 7.
