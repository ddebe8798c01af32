"""Logs in which only a turn's reasoning says which of four things its action takes."""

import json
from random import Random

PICKS = ("parser", "cache", "router", "logger")
SYSTEM = "Reply with exactly one bash code block."
FILLER = ("I traced it to the", "It comes from a", "My plan is to")


def reasoning(pick, rng):
    return " ".join([*rng.choices(FILLER, k=3), pick, *rng.choices(FILLER, k=2)])


def run(task, picks, rng):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    for pick in picks:
        said = {"role": "assistant", "content": f"Go.\n```bash\nls {pick}\n```"}
        messages += [
            said | {"reasoning_content": reasoning(pick, rng)},
            {"role": "user", "content": "<returncode>0</returncode>"},
        ]
    return {"messages": messages}


def write_logs(path, tasks=24, turns=4):
    rng = Random(0)
    runs = [run(f"Bug {n}.", rng.choices(PICKS, k=turns), rng) for n in range(tasks)]
    path.write_text("".join(json.dumps(each) + "\n" for each in runs))
    return path
