"""From a user's photos and joint files to what a generator was trained on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image, ImageOps

from posesweep.model.data.batches import to_pixels
from posesweep.model.data.files import as_rgb, open_rgb
from posesweep.model.data.framing import around_person, same_shape
from posesweep.model.data.parsing import SCHEMES, LabelMap, check_scheme, layout_from_skeleton, read_parts
from posesweep.model.data.pose_files import Pose, parse_pose, pose_in_picture, read_pose
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import MIN_JOINTS
from posesweep.model.errors import InputError, NoPersonError
from posesweep.model.generation.trained import TrainedGenerator

if TYPE_CHECKING:
    from posesweep.model.data.estimators import KeypointModel, ParsingModel


Photo = str | Path | Image.Image
Joints = Any
"""A JSON file, what such a file holds, an array of 17, 18 or 25 points (x, y), or a `Pose`."""


@dataclass(frozen=True)
class Person:
    """A photo, joints, or both."""

    photo: Photo | None = None
    joints: Joints = None
    parsing: str | LabelMap | None = None
    parts: np.ndarray | None = None
    """In place of `parsing`: as prepared data holds it."""

    @classmethod
    def of(cls, given: Any) -> "Person":
        if isinstance(given, Person):
            return given
        is_file = isinstance(given, str | Path)
        is_photo = isinstance(given, Image.Image) or (is_file and Path(given).suffix.lower() != ".json")
        return cls(photo=given) if is_photo else cls(joints=given)

    @property
    def origin(self) -> str:
        files = [str(given) for given in (self.photo, self.joints) if isinstance(given, str | Path)]
        return files[0] if files else "the given joints" if self.photo is None else "the given photo"

    def picture(self) -> Image.Image | None:
        if isinstance(self.photo, Image.Image):
            return as_rgb(ImageOps.exif_transpose(self.photo))
        return None if self.photo is None else open_rgb(Path(self.photo).expanduser())

    def pose(self) -> Pose | None:
        if isinstance(self.joints, str | Path):
            return read_pose(Path(self.joints).expanduser())
        if self.joints is None or isinstance(self.joints, Pose):
            return self.joints
        return parse_pose(self.joints.tolist() if hasattr(self.joints, "tolist") else self.joints, self.origin)


@dataclass
class PhotoReader:
    """Makes photos and joint files look like a model's training data."""

    frame: tuple[int, int]
    parsing: str
    """Where the training data's came from."""
    device: torch.device
    keypoint_model: str | None = None
    parsing_model: str | None = None
    parsing_scheme: str | None = None

    def people(self, given: Sequence[Person], sources: set[int]) -> People:
        """Framed as the training images were. Only the `sources` are parsed."""
        frame, pictures = self.frame, [person.picture() for person in given]
        images = np.full((len(given), *frame, 3), 255, np.uint8)
        parsing, joints, unparsed = np.zeros(images.shape[:3], np.uint8), [], []
        for number, (person, picture, pose) in enumerate(
            zip(given, pictures, self._poses(given, pictures), strict=True)
        ):
            own = picture.size[::-1] if picture else pose.frame
            points = pose_in_picture(pose, own, person.origin) if own else pose.joints
            box = around_person(points, own, frame)
            joints.append(box.joints(points, frame))
            if picture:
                images[number] = box.image(picture, frame)
            if number not in sources:
                continue
            if not picture:
                raise InputError("A source must be a photo.")
            if (labels := self._given_parts(person)) is not None and own:
                if not same_shape(own, labels.shape):
                    raise InputError(f"The label map of {person.origin} has another shape than that photo.")
                parsing[number] = box.scaled(own, labels.shape).labels(labels, frame)
            elif self.parsing_model or self.parsing not in ("skeleton", "rendered"):
                unparsed.append(number)
            else:
                parsing[number] = layout_from_skeleton(joints[-1], frame)
        if unparsed:
            parsing[unparsed] = self._parser(list(images[unparsed]))
        return People(images, parsing, np.stack(joints).astype(np.float32))

    def _poses(self, given: Sequence[Person], pictures: list[Image.Image | None]) -> list[Pose]:
        poses = {number: pose for number, person in enumerate(given) if (pose := person.pose())}
        unknown = {number: picture for number, picture in enumerate(pictures) if picture and number not in poses}
        for number, joints in zip(unknown, self._keypoints(list(unknown.values())) if unknown else (), strict=True):
            if joints is None:
                raise NoPersonError(f"{self._keypoints.name} found no person in {given[number].origin}.")
            poses[number] = Pose(joints)
        for number, pose in poses.items():
            if np.isfinite(pose.joints[:, 0]).sum() < MIN_JOINTS:
                raise NoPersonError(f"The joints for {given[number].origin} hold no person: fewer than {MIN_JOINTS}.")
        if len(poses) < len(given):
            raise InputError("A target must be a photo or joints.")
        return [poses[number] for number in range(len(given))]

    @cached_property
    def _trained_with(self) -> tuple[str | None, str | None]:
        """The model and the scheme of the training parsing, where it had them."""
        found = re.fullmatch(rf"(?:maps|model:(.+?)):((?:{'|'.join(SCHEMES)})(?::.*)?)", self.parsing)
        return (found[1], found[2]) if found else (None, None)

    def _checked(self, scheme: str | None) -> str:
        own = self._trained_with[1] or ""
        if scheme is None or scheme.partition(":")[0] not in SCHEMES:
            raise InputError(f"A label map needs --parsing-scheme, one of {', '.join(SCHEMES)}.")
        if scheme != own and ":" in own + scheme:
            raise InputError(f"This generator learnt from {self.parsing} labels, which {scheme} does not match.")
        return scheme

    def _given_parts(self, person: Person) -> np.ndarray | None:
        if person.parsing is None:
            return person.parts
        given = Path(person.parsing).expanduser() if isinstance(person.parsing, str) else person.parsing
        check_scheme([given], scheme := self._checked(self.parsing_scheme or self._trained_with[1]))
        return read_parts(given, scheme)

    @cached_property
    def _keypoints(self) -> "KeypointModel":
        from posesweep.model.data.estimators import KEYPOINT_MODEL, KeypointModel

        try:
            return KeypointModel(self.keypoint_model or KEYPOINT_MODEL, self.device)
        except InputError as error:
            raise InputError(f"{error} No model is needed for photos whose joints you give.") from error

    @cached_property
    def _parser(self) -> "ParsingModel":
        from posesweep.model.data.estimators import PARSING_MODEL, ParsingModel

        model, scheme = self._trained_with
        if not self.parsing_model and (model not in (None, PARSING_MODEL) or ":" in (scheme or "")):
            # A stranger's checkpoint must not choose what is downloaded.
            raise InputError(f"This generator learnt from {self.parsing}. Give --parsing-model or a label map.")
        name = self.parsing_model or PARSING_MODEL
        stated = self.parsing_scheme if self.parsing_model else None
        parser = ParsingModel(name, stated or (scheme if name == model else None), self.device)
        self._checked(parser.scheme)
        return parser


@dataclass
class PhotoGenerator:
    """`generator(source, target)` is the person of one photo in the pose of another, or of a joint file."""

    trained: TrainedGenerator
    keypoint_model: str | None = None
    parsing_model: str | None = None
    parsing_scheme: str | None = None

    @cached_property
    def reader(self) -> PhotoReader:
        models = self.keypoint_model, self.parsing_model, self.parsing_scheme
        return PhotoReader(self.trained.frame, self.trained.parsing, self.trained.device, *models)

    def __call__(
        self,
        source: Photo,
        target: Photo | Joints,
        source_joints: Joints = None,
        source_parsing: str | LabelMap | None = None,
    ) -> Image.Image:
        people = self.reader.people([Person(source, source_joints, source_parsing), Person.of(target)], sources={0})
        return Image.fromarray(to_pixels(self.trained(self.trained.loader(people).batch(np.array([[0, 1]]))))[0])
