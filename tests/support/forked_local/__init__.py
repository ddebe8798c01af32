"""For tests in which `pact-proxy run` starts its proxy again and again."""

from pathlib import Path

from tests.support.forked import fork_server


def forking_its_proxy() -> dict[str, str]:
    """The variables for `run`."""
    address = fork_server.allowed and fork_server.start()
    return {"PYTHONPATH": str(Path(__file__).parent), "FORK_SERVER": address} if address else {}
