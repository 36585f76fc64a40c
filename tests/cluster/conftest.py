from pathlib import Path

import pytest

from commands import Shell
from posesweep.platform.environment import environment
from stack import Stack


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.cluster)
            item.add_marker(pytest.mark.timeout(3000))


@pytest.fixture(scope="session")
def stack():
    stack = Stack()
    try:
        stack.start_stores()
        yield stack
    finally:
        stack.close()


@pytest.fixture
def stores(stack):
    """PostgreSQL, S3 and MLflow, as the head sees them. Only for this test: the stack outlives the folder's tests."""
    with environment(stack.environment("head") | {"POSESWEEP_WORKSPACE": f"{stack.folder}/head/posesweep-workspace"}):
        yield stack


@pytest.fixture
def cluster(stores):
    """A head with no CPUs, and two worker nodes of one each."""
    stores.start_ray()
    return stores


@pytest.fixture
def laptop(stores, tmp_path):
    """It knows the cluster's address and token, and nothing else."""
    unknown = dict.fromkeys([*stores.environment("head"), "POSESWEEP_WORKSPACE"], "")
    known = {"RAY_ADDRESS": stores.address, "RAY_AUTH_TOKEN": stores.secrets["RAY_AUTH_TOKEN"]}
    shell = Shell(tmp_path / "laptop", **unknown | known)
    yield shell
    shell.close()


@pytest.fixture
def mlflow(stores):
    from mlflow import MlflowClient

    return MlflowClient(stores.environment("head")["MLFLOW_TRACKING_URI"])


@pytest.fixture(params=["s3", "folder"])
def storage(request, tmp_path):
    return {"url": "s3://posesweep" if request.param == "s3" else str(tmp_path / "shared")}
