"""A whole data set of rendered people, laid out like Market-1501."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.demo.people import MAX_PEOPLE, draw_people, draw_pose
from posesweep.model.data.demo.render import CAMERAS, SIZE, place, render, visible_joints
from posesweep.model.data.prepared import Record, pairs_in_splits, write_prepared
from posesweep.model.data.splits import choose_validation
from posesweep.model.errors import InputError


def prepare_demo(out: Path, seed: int = 0, identities: int = 120, views: int = 8) -> dict[str, Any]:
    """Render `identities` people `views` times each, and return the manifest. A quarter form query and gallery."""
    if not (8 <= identities <= MAX_PEOPLE and 4 <= views <= 100 and seed >= 0):
        raise InputError(f"Give 8 to {MAX_PEOPLE} identities, 4 to 100 views, and a seed that is not negative.")
    random = np.random.default_rng(seed)
    training = range(1, identities - identities // 4 + 1)
    held_out = choose_validation(training, 0.15)
    records, painters = [], []
    for identity, person in enumerate(draw_people(identities, random), start=1):
        for view in range(views):
            if identity in training:
                split = "validation" if identity in held_out else "train"
            else:
                split = "query" if view < views // 4 else "gallery"
            camera = (identity + view) % len(CAMERAS)
            points, height = place(draw_pose(person, random), random)
            name = f"{identity:04d}_c{camera + 1}s1_{view:06d}_00"
            joints = visible_joints(points, height)
            records.append(Record(name, identity, camera + 1, split, joints, person.caption(random)))
            painters.append(partial(render, person, points, height, camera, random))

    description = {"dataset": "demo", "synthetic": True, "parsing": "rendered", "captions": "composed", "seed": seed}
    pixels = (paint() for paint in painters)
    return write_prepared(out, records, pixels, SIZE, *pairs_in_splits(records), description)
