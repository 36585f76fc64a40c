import pytest
import torch

from posesweep.model.data.prepared import PreparedData


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def data(demo_data):
    return PreparedData(demo_data)
