"""A user's own generator and loss term."""

from torch import nn

from posesweep.model.losses.terms import TermConfig
from posesweep.model.networks.interfaces import GeneratorConfig


class Painter(nn.Conv2d):
    def forward(self, batch):
        return super().forward(batch.target_pose).sigmoid()


class PainterConfig(GeneratorConfig):
    kernel: int = 3

    def build(self, norm):
        return Painter(18, 3, self.kernel, padding="same")


class Smoothness(TermConfig):
    def build(self, tools):
        return lambda images, batch: images.diff().abs().mean()
