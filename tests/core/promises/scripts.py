"""Generates agents' runs over a small workspace, in no dialect's terms."""

from typing import NamedTuple

from hypothesis import strategies as st

from tests.core.chat import BLOCK, MUSING, source

RULES = "\n".join(f"Rule {n}: keep the change to module {n} small." for n in range(25))
REMINDER = "<system-reminder>\nDo not touch the vendored code.\n</system-reminder>"
PROSE = (
    "",
    "Next step.",
    f"{MUSING * 3}The bug is in the loop. So I go on.",
    f"{MUSING * 30}Je vérifie ça. 次に進む。",
    f"{MUSING}\n{BLOCK}",
    f"{MUSING}\n- [x] read the code\n- [ ] fix the loop\nI take the next item.",
)
KINDS = (
    *("view", "view", "cat", "part", "edit", "bad edit", "write", "test", "test", "build"),
    *("rules", "plan", "reminder", "two at once", "reply", "interrupted"),
)


class Move(NamedTuple):
    kind: str
    file: int = 0
    prose: str = ""
    reasons: bool = False


class Act(NamedTuple):
    tool: str
    command: str
    output: str


class Step(NamedTuple):
    prose: str
    reasoning: str
    acts: tuple[Act, ...]
    person: str  # what a person says after it


class Script(NamedTuple):
    moves: tuple[Move, ...]
    text_actions: bool
    model: str


# Every run ends in these, so that a policy which folds has cause to.
LONG_BUILDS = (Move("build"),) * 9 + (Move("view"),)

moves = st.builds(
    Move, st.sampled_from(KINDS), st.integers(0, 1), st.sampled_from(PROSE), st.booleans()
)
scripts = st.builds(
    Script,
    st.lists(moves, min_size=14, max_size=22).map(lambda drawn: (*drawn, *LONG_BUILDS)),
    st.booleans(),
    st.sampled_from(["unknown", "claude", "bound thinking", "deepseek", "small window"]),
)


def steps_of(script):
    workspace = Workspace()
    steps = []
    for number, (kind, file, prose, reasons) in enumerate(script.moves, 1):
        acts = workspace.acts(kind, file, number)
        if script.text_actions:
            acts = [_through_a_harness(act) for act in acts[:1]]
        person = f"Request {number}:\n{workspace.text(file)}"[:400]
        steps.append(
            Step(
                f"{MUSING}Shall I go on after step {number}?" if kind == "reply" else prose,
                f"{MUSING}I reason at step {number}." if reasons else "",
                tuple(acts),
                person if kind in ("reply", "interrupted") else "",
            )
        )
    return steps


def _through_a_harness(act):
    return act._replace(tool="bash", output=f"<returncode>0</returncode>\n{act.output}\n</output>")


class Workspace:
    def __init__(self):
        self.files = [
            [f"{'    ' * (row % 3)}total_{file}_{row} = scale(rows[{row}])" for row in range(36)]
            for file in range(2)
        ]

    def text(self, file):
        return "\n".join(self.files[file])

    def numbered(self, file, start=0, end=None):
        rows = list(enumerate(self.files[file], 1))[start:end]
        return "\n".join(f"{number:6}\t{row}" for number, row in rows)

    def acts(self, kind, file, number):
        path = f"src/part{file}.py"
        match kind:
            case "reply":
                return []
            case "view" | "interrupted":
                return [Act("bash", f"cat -n {path}", self.numbered(file))]
            case "cat":
                return [Act("bash", f"cat {path}", self.text(file))]
            case "part":
                shown = self.numbered(file, number, number + 12)
                return [Act("bash", f"nl {path} | sed -n {number + 1},+11p", shown)]
            case "edit":
                self.files[file].insert(number, f"guard_{number} = check(rows)")
                return [Act("bash", f"sed -i '{number}a guard' {path}", self.numbered(file, 0, 30))]
            case "bad edit":
                output = f"ERROR: no match\n{self.numbered(file, 0, 10)}"
                return [Act("bash", f"sed -i s/x/y/ {path}", output)]
            case "write":
                return [Act("bash", f"cat > {path} <<EOF\n{self.text(file)}\nEOF", "Written.")]
            case "test":
                noise = "warning: the fixture is slow to load, so consider caching it\n" * 6
                verdict = f"AssertionError: {number} != 0\n1 failed" if file else "9 passed"
                return [Act("bash", "pytest", f"{source('suite', 15)}\n{noise}{verdict}")]
            case "build":
                return [Act("bash", f"make part{number}", source(f"part {number}", 45))]
            case "rules":
                return [Act("bash", "cat AGENTS.md", RULES)]
            case "plan":
                return [Act("todo_write", f"plan {number}", source(f"plan {number}", 12))]
            case "reminder":
                return [Act("bash", f"head -99 {path}", f"{self.text(file)}\n{REMINDER}")]
        return self.acts("view", file, number) + self.acts("cat", file, number)
