from concurrent.futures import ThreadPoolExecutor

import pytest

from posesweep.platform.secrets import is_secret, redact
from posesweep.platform.storage import node_cache
from posesweep.platform.storage.code import user_code
from posesweep.platform.storage.folder import Stored


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("POSESWEEP_SCRATCH", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def test_a_node_copies_shared_data_once_and_again_when_it_changes(tmp_path, scratch):
    shared = Stored(str(tmp_path / "shared"))
    (shared / "deep/file.gz").write(b"one")
    with ThreadPoolExecutor(4) as pool:
        (copy,) = set(pool.map(lambda _: node_cache.fetch(shared.location, copy_paths=True), range(4)))
    assert copy.is_relative_to(scratch) and (copy / "deep/file.gz").read_bytes() == b"one"
    (shared / "deep/file.gz").write(b"three")
    assert node_cache.fetch(f"{shared.location}/deep/file.gz", copy_paths=True).read_bytes() == b"three"
    assert (node_cache.fetch(shared.location, copy_paths=True) / "deep/file.gz").read_bytes() == b"three"
    assert node_cache.fetch(shared.location) == tmp_path / "shared"


def test_scratch_of_killed_trials_is_removed_but_not_that_of_running_ones(scratch):
    (scratch / "trials/trial-dead").mkdir(parents=True)
    with node_cache.trial_scratch() as first, node_cache.trial_scratch() as second:
        assert set(scratch.glob("trials/trial-*")) == {first, second}
    assert not list(scratch.glob("trials/trial-*"))


def test_user_code_is_the_source_beside_a_module_and_nothing_hidden_or_installed(tmp_path, monkeypatch):
    for name in ("solo.py", "helper.py", "lab/__init__.py", "lab/sizes.yaml", "lab/.env.txt", "lab/w.pt", "notes/a.py"):
        Stored(str(tmp_path / name)).write(b"")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(user_code(["solo", "numpy.linalg", "absent"])) == {
        "solo.py",
        "helper.py",
        "lab/__init__.py",
        "lab/sizes.yaml",
    }


def test_secrets_are_redacted(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "abcdef123456")
    monkeypatch.setenv("POSESWEEP_LEDGER", "postgresql://me:hunter%2122@db/ledger")
    text = "token abcdef123456, password hunter!22, http://u:pw@host/x and postgresql://db/x?password=pw&a=1"
    assert redact(text) == "token ***, password ***, http://u:***@host/x and postgresql://db/x?password=***&a=1"
    assert all(is_secret(name, "text") for name in ("hub.api_key", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN"))
    assert not any(is_secret(name, "text") for name in ("max_tokens", "posesweep.key", "pad_token"))
