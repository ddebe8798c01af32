"""For each real agent: how it is started, and how a model must spell an action for it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.less_gc import LESS_GC
from tests.support.process import clean_environment
from tests.support.programs import require
from tests.support.provider import Call, Reply
from tests.support.proxy import OFFLINE

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[2] / ".venv-agents"


@dataclass(frozen=True)
class Mini:
    text_actions: bool = False

    def act(self, prose, command):
        if self.text_actions:
            return Reply(f"{prose}\n\n{self.text_action(command)}")
        return Reply(prose, [Call("bash", {"command": command})])

    def text_action(self, command):
        return f"```mswea_bash_command\n{command}\n```"

    def finish(self):
        return self.act("All done.", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")

    def run(self, repository, task, url, key, model):
        style = ["-c", "mini.yaml"]
        if self.text_actions:
            style = ["-c", "mini_textbased.yaml", "--model-class", "litellm_textbased"]
        trajectory = repository.parent / "trajectory.json"
        _run(
            require(ENVIRONMENTS / "mini/bin/mini"),
            *["-y", "--exit-immediately", "-t", task, "-o", trajectory, *style],
            *["-m", f"litellm_proxy/{model}"],
            *["-c", f"model.model_kwargs.api_base={url}"],
            *["-c", f"model.model_kwargs.api_key={key}"],
            *["-c", "agent.step_limit=60"],
            repository=repository,
            MSWEA_CONFIGURED="true",
            MSWEA_COST_TRACKING="ignore_errors",
            MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT="1",
        )
        assert json.loads(trajectory.read_text())["info"]["exit_status"] == "Submitted"


@dataclass(frozen=True)
class OpenHands:
    text_actions: bool = False

    def act(self, prose, command):
        if self.text_actions:
            return Reply(f"{prose}\n\n{self.text_action(command)}")
        return Reply(prose, [Call("terminal", {"command": command})])

    def text_action(self, command):
        return f"<function=terminal>\n<parameter=command>{command}</parameter>\n</function>"

    def finish(self):
        if self.text_actions:
            return Reply("<function=finish>\n<parameter=message>Fixed.</parameter>\n</function>")
        return Reply("All done.", [Call("finish", {"message": "Fixed."})])

    def run(self, repository, task, url, key, model):
        settings = {
            "model": f"litellm_proxy/{model}",
            "base_url": url,
            "api_key": key,
            "native_tool_calling": not self.text_actions,
            # Otherwise it condenses once the history that it holds outgrows the model's window.
            "max_input_tokens": 1_000_000,
            "max_output_tokens": 2048,
            "num_retries": 0,
        }
        _run(
            require(ENVIRONMENTS / "openhands/bin/python"),
            *[HERE / "run_openhands.py", task, json.dumps(settings)],
            repository=repository,
            OPENHANDS_SUPPRESS_BANNER="1",
        )


def _run(program, *args, repository, **settings):
    home = repository.parent / "home"
    home.mkdir()
    env = {**clean_environment(), **OFFLINE, **LESS_GC, "HOME": str(home), **settings}
    env["PATH"] = f"{Path(program).parent}:{env['PATH']}"  # gives the agent's shell a `python`
    result = subprocess.run(
        [program, *args],
        cwd=repository,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
