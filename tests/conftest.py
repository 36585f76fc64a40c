import os

import pytest
from hypothesis import settings

from posesweep.platform.tracking.store import QUIET

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# No test may reach the stores or the cluster of whoever runs it, or any address off this machine but the model hub.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "POSESWEEP_", "RAY_"))]:
    if not name.startswith("POSESWEEP_TEST_"):
        del os.environ[name]
os.environ.update(QUIET, AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1,localhost")
# Ray lowers its workers' priority, which starves them while tests run beside other work.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    from posesweep.model.data.demo.prepare import prepare_demo

    folder = tmp_path_factory.mktemp("data") / "demo"
    prepare_demo(folder, identities=24, views=6)
    return folder


@pytest.fixture
def tiny(demo_data):
    """The smallest pose-transfer config that uses every part."""
    from tiny import tiny_values

    return tiny_values(demo_data)


@pytest.fixture
def shell(tmp_path):
    from commands import Shell

    shell = Shell(tmp_path / "my läb")
    yield shell
    shell.close()


@pytest.fixture(scope="session")
def trained(demo_data, tmp_path_factory):
    """The checkpoint of a few steps on `demo_data`."""
    from posesweep.model.context import LocalContext
    from posesweep.model.training.pose_transfer import run
    from tiny import config_of, tiny_values

    context = LocalContext(tmp_path_factory.mktemp("run"))
    run(config_of(tiny_values(demo_data), optimizer__learning_rate=0.02), context)
    return context.checkpoint
