"""What an action does: tool calls and actions written as text alike."""

import re
import shlex

import orjson

from pact_proxy.core.agents import javascript, shell
from pact_proxy.core.agents.arguments import (
    Arguments,
    files_in,
    kind_of,
    normal,
    short_strings,
    text_in,
)
from pact_proxy.core.agents.generic import item_ticked, may_relay, tool_like
from pact_proxy.core.agents.grammars import Grammar
from pact_proxy.core.agents.profile import Catalogue, Tool
from pact_proxy.core.facts import Action, Meaning, combined, without_cd
from pact_proxy.core.turns import Call

MAX_LABEL = 48

# Arguments that agents reword on each call without changing what it does.
_COMMENTARY = {
    *("summary", "description", "security_risk", "justification", "explanation", "timeout"),
    *("task_progress", "thought", "reason"),
}
_LABEL_KEYS = ("command", "cmd", "commands", "pattern", "query")
_FOLDER_KEYS = ("workdir", "cwd", "dir_path", "directory")
_COMMENT = "  # "
_CONTENT_KEYS = {"content", "contents", "file_text"}
_GAP = re.compile(r"[ /]")
_EDGE = re.compile(r"^(?:\w++|\W)")
_PLAIN_PATH = re.compile(r"[\w./-]++")
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ b/)(.++)", re.MULTILINE)
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\n]")


def from_call(call: Call, catalogue: Catalogue) -> Action:
    try:
        arguments = orjson.loads(call.arguments)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        arguments = {"input": call.arguments}
    return _action(call.name, arguments, text_in(arguments), catalogue)


def from_text(text: str, grammar: Grammar, catalogue: Catalogue) -> Action:
    name, arguments = grammar.read(text)
    if name == "bash" and "command" in arguments:
        typed = _as_own_tool(str(arguments["command"]), catalogue)
        return _action(*(typed or (name, arguments)), text, catalogue)
    return _action(name, arguments, text, catalogue)


def _as_own_tool(command: str, catalogue: Catalogue) -> tuple[str, Arguments] | None:
    """Some agents' tools are typed like programs."""
    name, *words = command.split()[:8] or [""]
    for profile in catalogue.own:
        tool = profile.tools.get(name)
        if (
            tool
            and not tool.shell
            and (tool.effect == "edits" or not _SHELL_SYNTAX.search(command))
        ):
            named = zip(tool.positional, (word.strip("'\"") for word in words), strict=False)
            return name, {"line": command, **dict(named)}
    return None


def _action(name: str, arguments: Arguments, body: str, catalogue: Catalogue) -> Action:
    meant = {key: value for key, value in arguments.items() if key not in _COMMENTARY}
    does = _meaning(name, meant, catalogue)
    return Action(name, _label(name, meant, does), f"{name} {sorted(meant.items())}", body, does)


def _meaning(
    name: str, arguments: Arguments, catalogue: Catalogue, nested: bool = False
) -> Meaning:
    listed = catalogue.tool(name, arguments)
    tool = listed or tool_like(name, arguments)
    if tool.by:
        tool = tool.cases.get(str(arguments.get(tool.by)), tool)
    if tool.javascript and not nested:
        calls = javascript.calls_in(str(arguments.get("input")))
        return combined([_meaning(*call, catalogue, nested=True) for call in calls])
    if tool.shell:
        does = _of_shell(name, arguments.get(tool.shell), tool.shell)
        folders = short_strings({k: v for k, v in arguments.items() if k != tool.shell})
        # What is typed into a running program, or left running, is not what it looks like.
        if any(arguments.get(key) in (True, "true") for key in ("is_input", "run_in_background")):
            does = Meaning(words=does.words)
        commands = _as_typed(arguments, tool.shell)
        return does._replace(words=does.words + folders, commands=commands)
    does = _of_tool(tool, arguments)
    if listed or tool != Tool():
        return does
    # Such as `ssh_exec`: it may run the command anywhere, and do anything besides.
    key = next((key for key in ("command", "cmd") if key in arguments), "")
    if (view := shell.only_shown(_of_shell(name, arguments.get(key), key))).shows:
        return view._replace(words=does.words + tuple(file.path for file in view.shows))
    return does._replace(may_relay=may_relay(name, arguments), ticks=item_ticked(name, arguments))


def _as_typed(arguments: Arguments, key: str) -> tuple[str, ...]:
    """A folder that the call names becomes a `cd`, and leave to quit the sandbox a comment."""
    command = arguments.get(key)
    lines = [str(item) for item in command] if isinstance(command, list) else [str(command or "")]
    if key != "commands" and len(lines) > 1:  # the words of one command, such as `bash -lc …`
        lines = lines[2:] if len(lines) == 3 and lines[1] in ("-c", "-lc") else [" ".join(lines)]
    rights = [f"{_COMMENT}{k}: {v}" for k, v in arguments.items() if v and "sandbox" in k.lower()]
    lines = [line + "".join(rights) for line in lines]
    folder = next((arguments[name] for name in _FOLDER_KEYS if arguments.get(name)), "")
    return tuple(f"cd {shlex.quote(str(folder))} && {line}" if folder else line for line in lines)


def _of_shell(name: str, command: object, key: str) -> Meaning:
    is_powershell = name.lower() in ("powershell", "pwsh")
    if isinstance(command, str):
        return shell.meaning_of(command, is_powershell)
    if not isinstance(command, list) or not command or not all(isinstance(c, str) for c in command):
        return Meaning()
    if key == "commands":
        return combined([shell.meaning_of(line, is_powershell) for line in command])
    return shell.meaning_of_words(command)


def _of_tool(tool: Tool, arguments: Arguments) -> Meaning:
    files = files_in(arguments, tool.path)
    does = Meaning(tool.effect, tool.kind, tool.speaker, numbering=tool.numbering)
    if tool.effect == "edits":
        paths = [file.path for file in files] or _PATCHED.findall(text_in(arguments))
        written, is_whole = tuple(map(normal, paths)), not _CONTENT_KEYS.isdisjoint(arguments)
        return does._replace(writes=written, words=written, is_whole_file=is_whole)
    if tool.effect == "reads" and tool.kind == "unknown":
        does = does._replace(kind=kind_of(files), shows=files)
    elif tool.kind in ("source", "prose"):
        does = does._replace(shows=files)
    return does._replace(words=short_strings(arguments))


def _label(name: str, arguments: Arguments, does: Meaning) -> str:
    given = next((arguments[key] for key in _LABEL_KEYS if key in arguments), "")
    subject = " ".join(text_in(given).split("\n")[:3] if isinstance(given, list) else [str(given)])
    if "command" not in arguments and "cmd" not in arguments:
        subject = f"{name} {subject}"
    paths = [file.path for file in files_in(arguments)] or [
        path.rpartition(":/")[2] for path in does.writes or [file.path for file in does.shows]
    ]
    if not given and does.commands:
        subject = without_cd(does.commands[0])[1].partition(_COMMENT)[0]
    elif not given and not paths:
        subject += " ".join(word for word in does.words[:3] if len(word) <= MAX_LABEL)
    subject = " ".join([subject.strip(), *(path for path in paths[:2] if path not in subject)])
    if files_in(arguments) and len(does.shows) == 1 and does.shows[0][1:] != (1, None):
        subject += f":{does.shows[0].first}-{does.shows[0].last or ''}"
    line = without_cd(subject.strip().partition("\n")[0])[1]
    if len(line) > MAX_LABEL:
        line = " ".join(map(_last_folder_only, line.split(" ")))
    if len(line) <= MAX_LABEL:
        return line
    # No word is cut in two, so each can be found in the call.
    start, end = line[: MAX_LABEL // 3], line[MAX_LABEL // 3 - MAX_LABEL + 2 :]
    start = start.rpartition(" ")[0] or _EDGE.sub("", start[::-1])[::-1] or start
    end = end[gap.end() :] if (gap := _GAP.search(end[:-8])) else _EDGE.sub("", end)
    return f"{start} … {end}"


def _last_folder_only(word: str) -> str:
    parts = word.split("/")
    return "/".join(["…", *parts[-2:]]) if len(parts) > 3 and _PLAIN_PATH.fullmatch(word) else word
