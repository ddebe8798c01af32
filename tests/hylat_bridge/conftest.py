import pytest
import torch

from hylat_bridge.adapter import open_adapter
from tests.hylat_bridge import dials
from tests.hylat_bridge.tiny import Sidecar, tiny_adapter

torch.set_num_threads(1)  # the models are tiny, and threads only get in each other's way


@pytest.fixture(scope="session")
def adapter(tmp_path_factory):
    return tiny_adapter(tmp_path_factory.mktemp("hylat"))


@pytest.fixture(scope="session")
def model(adapter):
    return open_adapter(adapter, device=torch.device("cpu"), dtype=torch.float32)


@pytest.fixture(scope="session")
def sidecar(adapter, tmp_path_factory):
    with Sidecar(adapter, tmp_path_factory.mktemp("sidecar")) as server:
        yield server


@pytest.fixture(scope="session")
def state_adapter(tmp_path_factory):
    return dials.trained(tmp_path_factory.mktemp("states"))


@pytest.fixture(scope="session")
def state_sidecar(state_adapter, tmp_path_factory):
    folder = tmp_path_factory.mktemp("state-sidecar")
    with Sidecar(state_adapter, folder, "--specialist", dials.NAME) as server:
        yield server
