import pytest
import torch

from posesweep.model.data.batches import Loader
from posesweep.model.data.prepared import PreparedData


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The tensors are tiny, and spinning threads crawl on a busy machine.


@pytest.fixture
def loader(demo_data):
    return Loader(PreparedData(demo_data), (32, 16), 1.5, torch.device("cpu"))


@pytest.fixture
def batch(loader):
    return loader.batch(loader.data.pairs("train")[[0, 40, 90]])
