import json
import os
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from pact_proxy.cli import main
from tests.replay.logs import write
from tests.trial.runs import FOLD_SOON, runs, steady


class Trial:
    """Runs the command in this process. A crash is raised, and never passes for exit status 1."""

    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.model, self.url = "scripted", f"{provider.url}/v1"
        (folder / "soon.yaml").write_text(FOLD_SOON)
        self.log(runs())

    def log(self, records):
        write(self.folder / "log.jsonl", records)

    def arguments(self, *more):
        where = ["--model", self.model, "--api-base", self.url]
        return ["trial", "log.jsonl", *where, "--policy", "soon.yaml", *map(str, more)]

    def run(self, *more, input=None):
        return CliRunner().invoke(main, self.arguments(*more), input, None, False)

    def figures(self, *more, status=0):
        result = self.run(*more, "--yes", "--json")
        assert result.exit_code == status, result.stderr
        return json.loads(result.stdout)


@pytest.fixture
def trial(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pact_proxy.trial.asking.FIRST_WAIT", 0.001)
    provider.default = steady
    keys = {"OPENAI_API_KEY": "sk-made-up", "ANTHROPIC_API_KEY": "sk-made-up"}
    with patch.dict(os.environ, {**keys, "PACT_HOME": str(tmp_path / "home")}):
        yield Trial(tmp_path, provider)
