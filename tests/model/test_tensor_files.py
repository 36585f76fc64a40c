import os
from pathlib import Path

import lpips
import pytest
import torch
from torch.testing import assert_close

from posesweep.model.errors import InputError
from posesweep.model.networks.tensor_files import read_tensors

FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before 1.6"])


@FORMATS
def test_both_of_pytorchs_formats_give_the_same_tensors(zipped, tmp_path):
    shared = torch.rand(4, 6)
    state = torch.nn.BatchNorm2d(3).state_dict()
    state |= {"part": shared[1:, ::2], "turned": shared.T, "half": shared.half(), "own": torch.nn.Parameter(shared)}
    torch.save(state, tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    assert_close(read_tensors(tmp_path / "w.pth"), state, atol=0, rtol=0)


def test_a_file_that_python_2_wrote_on_a_gpu():
    file = Path(lpips.__file__).parent / "weights/v0.1/alex.pth"
    assert_close(read_tensors(file), torch.load(file, "cpu", weights_only=False), atol=0, rtol=0)


@FORMATS
def test_code_is_not_run_and_damage_is_named(zipped, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def saved(content):
        torch.save(content, tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
        return (tmp_path / "w.pth").read_bytes()

    whole = saved({"weight": torch.rand(100)})
    for content in (saved({"weight": Trap()}), whole[:-1], whole[:100], b"", b"<html>Not found</html>"):
        (tmp_path / "w.pth").write_bytes(content)
        with pytest.raises(InputError, match=r"w\.pth is not a file of named tensors"):
            read_tensors(tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()
