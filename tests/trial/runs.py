"""Scripted runs whose first output a policy folds, and models that do or do not need it."""

import json
import re

from tests.replay.logs import TOOLS
from tests.support.provider import Call, Reply

PROMPT = {"role": "system", "content": "You fix bugs with the bash tool."}
FOLD_SOON = "extends: max\nkeep_code_turns: 1\nkeep_output_turns: 1\nsummary: never\n"
TURNS = 6


def source(run, file):
    lines = (f"    rate_{line} = {run}{file}{line * 37} * cups  # per day" for line in range(40))
    return "\n".join([f"def part_{file}(cups):", *lines, "    return rate_0"])


def called(id, name, arguments, output):
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": id, "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": id, "content": output},
    ]


def run(number, **fields):
    messages = [PROMPT, {"role": "user", "content": f"Fix bug {number}."}]
    for file in range(TURNS):
        command = {"command": f"cat part_{file}.py"}
        messages += called(f"call_{file}", "bash", command, source(number, file))
    messages.append({"role": "assistant", "content": "Fixed."})
    return {"id": f"run-{number}", "tools": TOOLS, "messages": messages, **fields}


def runs(count=6, **fields):
    return [run(number, **fields) for number in range(count)]


def sees_first_file(request):
    return bool(re.search(r"rate_20 = \d0740 ", json.dumps(request.history)))


def bash(command):
    return Reply(calls=[Call("bash", {"command": command})])


def needy(request):
    return bash("pytest -x" if sees_first_file(request) else "sed -n 1,30p part_0.py")


def steady(request):
    return bash("pytest -x")
