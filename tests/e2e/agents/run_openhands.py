"""Runs the OpenHands SDK's default agent in the current folder. Needs its own environment.

Arguments: the task, and the `LLM` settings as JSON.
"""

import json
import sys
from pathlib import Path

from openhands.sdk import LLM, Conversation, Tool
from openhands.tools.preset.default import get_default_agent

task, settings = sys.argv[1:]
agent = get_default_agent(LLM(**json.loads(settings)), cli_mode=True)
# The default terminal leaves a tmux server behind.
terminal = Tool(name="terminal", params={"terminal_type": "subprocess"})
tools = [terminal if tool.name == terminal.name else tool for tool in agent.tools]
conversation = Conversation(
    agent.model_copy(update={"tools": tools}),
    workspace=Path.cwd(),
    visualizer=None,
    max_iteration_per_run=60,
)
conversation.send_message(task)
conversation.run()
status = conversation.state.execution_status.value
conversation.close()
sys.exit(0 if status == "finished" else f"the run ended as {status}")
