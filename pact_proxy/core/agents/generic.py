"""What can be told of a tool that no profile lists, from its name and its arguments."""

import re

from pact_proxy.core.agents.arguments import Arguments, files_in, kind_of, may_change_things
from pact_proxy.core.agents.profile import Tool
from pact_proxy.core.facts import Kind, Speaker


def _words(text: str) -> set[str]:
    return set(text.split())


_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])")
_SPEAKERS: list[tuple[Speaker, str]] = [
    ("person", "ask question questions clarify clarification elicit human confirm confirmation"),
    ("person", "approval feedback respond completion finish operator escalate interactive hitl"),
    ("subagent", "agent agents subagent subagents subtask delegate dispatch spawn handoff"),
    ("subagent", "oracle worker researcher expert consult specialist reviewer investigator"),
    ("harness", "skill skills rule rules instructions guidelines playbook microagent submit"),
]
_PERSON_VERBS = {"input", "prompt", "message", "notify", "request", "wait", "tell", "query"}
_PERSON_VERBS |= {"choice", "decision", "reply", "answer", "response"}
_TASK_WORDS = _words("task tasks new run start output result results get wait await")
_BRIEFS = ("prompt", "objective", "goal")  # only a model or a person answers one
_PAGES = _words("browser page web search fetch crawl scrape navigate snapshot docs")
_SPEAKER_ARGUMENTS: dict[str, Speaker] = {
    "question": "person",
    "questions": "person",
    "subagent_type": "subagent",
    "agent": "subagent",
    "agent_name": "subagent",
    "agent_id": "subagent",
    "agent_type": "subagent",
    "skill": "harness",
}
_READERS: dict[str, Kind] = {
    **dict.fromkeys(("read", "view", "cat"), "unknown"),
    **dict.fromkeys(("grep", "search"), "search"),
    **dict.fromkeys(("list", "ls", "glob", "find", "tree"), "listing"),
}
# A reader's name holds nothing else: `read_and_ack` and `search_replace` change things.
_FILE_WORDS = _words(
    "file files dir directory directories folder text code codebase source content contents line "
    "lines range many multiple project repo workspace path paths by name in for pattern fs"
)
_EDITORS = _words("edit write create replace patch insert append apply")
_SHELLS = _words("bash sh shell terminal cmd command commands exec execute run powershell pwsh")
_SHELL_KEYS = ("command", "cmd", "commands", "CommandLine", "command_line", "script")


def tool_like(name: str, arguments: Arguments) -> Tool:
    ordered = _words_of(name)
    words = set(ordered)
    if speaker := _speaker(words, arguments):
        return Tool(speaker=speaker)
    if words & {"todo", "todos", "todowrite", "plan", "checklist"}:
        return Tool(kind="plan")
    if words & {"screenshot", "screenshots", "image", "computer"}:
        return Tool(kind="image")
    # `run_sql` and `ssh_exec` take a command too, and it is not this machine's shell's.
    is_shell = words & _SHELLS and words <= _SHELLS | {"in", "tool", "local", "process", "start"}
    if is_shell and (key := next((k for k in _SHELL_KEYS if k in arguments), "")):
        return Tool(shell=key)
    files = files_in(arguments)
    if files and words & _EDITORS and words <= _EDITORS | _FILE_WORDS | {"str", "to", "multi"}:
        return Tool(effect="edits")
    if not files and not words & _PAGES and any(key in arguments for key in _BRIEFS):
        return Tool(speaker="subagent")
    if may_change_things(arguments):
        return Tool()
    verbs = [word for word in ordered if word in _READERS]
    if verbs and words <= _READERS.keys() | _FILE_WORDS and arguments:
        kind = _READERS[verbs[0]]
        return Tool(effect="reads", kind=kind) if files or kind != "unknown" else Tool()
    return Tool(kind=kind_of(files))


def may_relay(name: str, arguments: Arguments) -> bool:
    """Whether sentences in its result may be someone's answer, and not a file's or a page's."""
    return not (_PAGES.intersection(_words_of(name)) or files_in(arguments) or "query" in arguments)


def item_ticked(name: str, arguments: Arguments) -> str:
    words = set(_words_of(name))
    if "update" in words and words & {"task", "todo"} and len(arguments) == 2:
        others = [f"{name} {value}" for key, value in arguments.items() if key != "status"]
        return others[0] if len(others) == 1 else ""
    return ""


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(re.split(r"__|[./:]", name)[-1])]


def _speaker(words: set[str], arguments: Arguments) -> Speaker | None:
    if "user" in words and words & _PERSON_VERBS:
        return "person"
    if words & {"task", "tasks"} and words <= _TASK_WORDS:
        return "subagent"
    by_name = (speaker for speaker, names in _SPEAKERS if words & _words(names))
    by_argument = (speaker for key, speaker in _SPEAKER_ARGUMENTS.items() if key in arguments)
    return next(by_name, None) or next(by_argument, None)
