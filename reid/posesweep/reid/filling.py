"""Which images a generator is asked to make, to fill a subset back up."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.skeleton import has_torso
from posesweep.model.data.subsets import Subset

Protocol = Literal["strict", "paper"]


@dataclass(frozen=True)
class Orders:
    pairs: np.ndarray
    """(N, 2) positions: the source, whose identity the new image has, and the image that lends its pose."""
    identities_without_source: int
    fingerprint: str

    def output_names(self) -> list[str]:
        """They carry a hash of the list, so that images made for another list can never take its identities."""
        stamp = hashlib.sha256(f"{self.fingerprint}{self.pairs.tolist()}".encode()).hexdigest()[:8]
        return [f"{stamp}-{order:06d}" for order in range(len(self.pairs))]


class Filling(Subset):
    protocol: Protocol = "strict"
    fill: float = Field(100, gt=0, le=1000, description="Percent of the full training set that the filled one holds.")

    @property
    def subset(self) -> Subset:
        return Subset(share=self.share, seed=self.seed)

    def shortfall(self, data: PreparedData) -> int:
        return round(self.fill / 100 * len(data.positions("train", "validation"))) - len(self.kept(data))

    def orders(self, data: PreparedData) -> Orders:
        """`strict` reads nothing of a withheld image. `paper` remakes each withheld image in its own pose."""
        everything, kept = data.positions("train", "validation"), self.kept(data)
        sources = kept[has_torso(data.joints[kept])]
        lacking = len(np.setdiff1d(data.identities[kept], data.identities[sources]))
        count = self.shortfall(data)
        random = np.random.RandomState(self.seed)
        if count <= 0 or len(sources) < 2:
            return Orders(np.empty((0, 2), int), lacking, data.fingerprint)
        if self.protocol == "strict":
            turns = np.resize(random.permutation(len(sources)), count)
            poses = (turns + random.randint(1, len(sources), count)) % len(sources)
            return Orders(np.stack([sources[turns], sources[poses]], axis=1), lacking, data.fingerprint)
        withheld = np.setdiff1d(everything, kept)
        targets = withheld[
            has_torso(data.joints[withheld]) & np.isin(data.identities[withheld], data.identities[sources])
        ]
        people = data.identities[sources]
        pairs = [(random.choice(sources[people == data.identities[t]]), t) for t in random.permutation(targets)[:count]]
        return Orders(np.array(pairs, dtype=int).reshape(-1, 2), lacking, data.fingerprint)

    def allowed_for_generator(self, data: PreparedData) -> np.ndarray:
        """Never the validation identities, on which generators and recipes are judged."""
        training = data.positions("train")
        return np.intersect1d(training, self.kept(data)) if self.protocol == "strict" else training
