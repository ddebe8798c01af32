"""A call in a few lines: what it did, how it ended, and the little of its result that lasts."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pact_proxy.core.excerpts import run
from pact_proxy.core.excerpts.handles import IDENTIFIER, names_something, said_once, values
from pact_proxy.core.facts import Action, File, Meaning, Result, without_cd
from pact_proxy.core.lines import VERDICT, errors_among, within
from pact_proxy.core.names import paths_in
from pact_proxy.core.rereads import reference
from pact_proxy.core.sent import SentTurn

MAX_COMMAND, MAX_START, MAX_QUOTE = 160, 80, 140  # characters, as are the sizes below
SHORT = 200  # such a result is quoted whole
HANDLES_ROOM = VALUES_ROOM = 400
MANY, MAX_ODD = 30, 4  # lines
MAX_SEARCHED = 20_000
MAX_IDS = 6  # from text that is cut off

_FOLDERS = re.compile(r"(?<![^\s='\"])[~/](?:[\w.@-]*+/){2,30}(?=[\w.@-]++/)")
_SAYS_SOMETHING = re.compile(r"\w[^\w{\[]*+$")  # unlike a line that opens or closes JSON
_CAUSE = re.compile(r"\w[:\]] \S++ \S++ \w")  # unlike a bare `FAIL` or a test's name
_PIPES_THEN_ECHOES = re.compile(r"\| ?(?:head|tail)\b[^|$]*+\$\?")  # the status of `tail`
_COMPLAINT = re.compile(r"\w++: .{0,300}(?:No such file or directory|Permission denied)$")
_ESCAPE = re.compile(r"\\[nrt]")
_TAG = re.compile(r"</?[A-Za-z][^<>]*+>?")


class Logged(NamedTuple):
    """A call in a log."""

    key: str  # calls with the same one share an entry
    name: str
    command: str = ""
    outcome: str = ""
    has_failed: bool = False
    quotes: tuple[str, ...] = ()
    is_lasting: bool = False  # its quotes hold even after the same call was made again
    original: str = ""  # the reference by which recall finds its result
    report: str = ""
    paths: tuple[str, ...] = ()
    is_edit: bool = False
    folder: str = ""  # to which its command first changes
    lines: int = 0  # that it printed
    ticks: str = ""  # the item of a to-do list whose state it set


def calls_in(turn: SentTurn, can_recall: bool) -> list[Logged]:
    calls = {id(action): (action, list[Result]()) for action in turn.facts.actions}
    for result in turn.facts.results:
        calls.setdefault(id(result.action), (result.action, []))[1].append(result)
    return [_logged(action, results, can_recall) for action, results in calls.values()]


def _logged(action: Action, results: list[Result], can_recall: bool) -> Logged:
    does = action.does
    folder, command = _command_of(does)
    name = "ran" if command else _named(action)
    is_like_others = not command and (does.writes or does.kind == "plan")
    has_failed = any(result.ending == "badly" for result in results)
    files = [*does.writes, *(file.path for file in does.shows)]
    if not command and files and (has_failed or any(map(_shows_no_file, results))):
        # The path may be mistyped, so it stands whole, and not among those that were touched.
        name, files = f"{name.partition(' ')[0]} {', '.join(files)}", []
    typed = {row.replace("\\", "/"): row for row in action.body.split("\n", 9) if "\\" in row}
    call = Logged(
        f"{name} {does.writes}" if is_like_others else action.signature,
        name,
        command,
        outcome_of(results),
        has_failed,
        paths=tuple(typed.get(path, path) for path in files if path not in f"{name} {command}"),
        is_edit=bool(does.writes),
        folder=folder,
    )
    if reports := [result.text for result in results if result.speaker == "subagent"]:
        return call._replace(key=f"{call.key} {reports}", report="\n".join(reports))
    if not (largest := max(results, key=lambda result: len(result.text), default=None)):
        return call
    if does.ticks and not has_failed:
        return call._replace(ticks=does.ticks)
    quotes = [row for result in results for row in quotes_of(result)]
    return call._replace(
        quotes=tuple(dict.fromkeys(quotes)),
        lines=sum(len(result.lines.printed) for result in results),
        is_lasting=does.effect == "unknown" and does.kind != "plan" and not largest.is_probe,
        original=reference(largest.text) if can_recall and len(largest.text) > SHORT else "",
    )


def _named(action: Action) -> str:
    does = action.does
    if does.writes:
        verb = "write" if does.is_whole_file else "edit"
        return f"{verb} {', '.join(_place(File(path)) for path in does.writes)}"
    if does.shows and does.effect == "reads":
        return f"read {', '.join(map(_place, does.shows))}"
    if does.kind == "plan":
        return f"{action.tool}, an earlier plan"
    if not action.tool:
        return action.label
    is_whole = does.speaker == "subagent" or len(action.body) <= MAX_COMMAND
    start = clipped(
        " | ".join(action.body[:MAX_SEARCHED].splitlines()), MAX_COMMAND if is_whole else MAX_START
    )
    paths = () if is_whole else dict.fromkeys(paths_in(action.body[:MAX_SEARCHED]))
    named = ", ".join([_place(File(path)) for path in paths if path not in start][:MAX_IDS])
    return f"{action.tool} {start}" + f" (naming {named})" * bool(named)


def _place(file: File) -> str:
    parts = file.path.split("/")
    name = file.path if "://" in file.path or len(parts) < 4 else "/".join(["…", *parts[-2:]])
    return f"{name}:{file.first}-{file.last or ''}" if file.first > 1 or file.last else name


def outcome_of(results: Sequence[Result]) -> str:
    """Nothing where nothing is known: the quoted lines may tell."""
    code = next((r.exit_code for r in results if r.exit_code is not None), None)
    if any(result.ending == "badly" for result in results):
        return f"failed, exit {code}" if code else "mentions a failure"
    if not any(r.ending == "well" and r.action.does.effect != "reads" for r in results):
        return ""
    if any(_PIPES_THEN_ECHOES.search(c) for r in results for c in r.action.does.commands):
        return ""
    return "done" if code is None else f"exit {code}"


def quotes_of(result: Result) -> list[str]:
    """The lines that say how it ended, and what it may have said only once."""
    lines, does = result.lines, result.action.does
    rows, printed = lines.shown, lines.printed
    is_quiet = does.effect == "reads" or does.kind == "plan" or bool(does.shows)
    is_quiet &= not _shows_no_file(result)
    if result.ending != "badly" and (is_quiet or (does.effect, result.ending) == ("edits", "well")):
        complaints = (rows[at] for at in printed if _COMPLAINT.match(rows[at]))
        return [clipped(row, MAX_QUOTE) for row in complaints][:1] if does.commands else []
    # Beside the text, JSON may name what goes on running, or what the call made.
    is_open = does.effect == "unknown" and result.exit_code is None
    around = [_quoted("…".join(lines.envelope), True)] if lines.envelope and is_open else []
    if sum(len(rows[at]) for at in printed) <= SHORT:
        return [*around, *(row for row in printed.values() if row != "{}")]
    worded = [at for at in printed if _SAYS_SOMETHING.search(rows[at][-MAX_QUOTE:])]
    # Whatever is quoted must not look better than the whole did.
    errors = errors_among(rows)
    failures = [at for at in printed if rows[at] in errors]
    failures = failures or (sorted(run.failures(result)) if result.ending == "badly" else [])
    verdict = list(islice((at for at in reversed(printed) if run.is_verdict(rows[at])), 1))
    odd = run.odd_states(lines)[:MAX_ODD]
    causes = [at for at in failures if _CAUSE.search(rows[at])]
    kept = {*failures[:1], *causes[:1], *failures[-1:], *verdict, *odd}
    if not kept or (result.kind == "tests" and not verdict):
        kept.update(worded[-1:])
    handles = set[int]()
    if does.effect == "unknown" and not result.is_probe:
        once = sorted(said_once(lines), key=lambda at: (not names_something(rows[at]), at))
        # Output that is full of ids and links is data. A handle in it would stand at an end.
        handles = within(HANDLES_ROOM, rows, once) if len(once) < MANY else {min(once), max(once)}
        valued = values(lines)
        if sum(len(rows[at]) for at in valued) <= VALUES_ROOM:
            handles |= valued
    handles.intersection_update(worded)
    return [*around, *(_quoted(rows[at].strip(), at in handles) for at in sorted(kept | handles))]


def _shows_no_file(result: Result) -> bool:
    """A tool that numbers a file's lines has answered with a few words of its own."""
    does = result.action.does
    is_bare = len(result.text) <= SHORT and not result.text.lstrip()[:1].isdigit()
    return bool(does.shows and does.numbering and result.text) and is_bare and not result.same_as


def _command_of(does: Meaning) -> tuple[str, str]:
    """The folder that all of a call's commands run in, and those in short. No cut hides a step
    that changes something."""
    folders, commands = zip(*map(without_cd, does.commands or [""]), strict=True)
    if len(set(folders)) > 1:
        folders, commands = ("",), does.commands
    text = "\n".join(map(_shortened, commands))
    verbs = does.verbs if text != "\n".join(commands) else ()
    heads = [" ".join(verb.split()[:2]) for verb in verbs]
    cut = [
        verb
        for verb, head in zip(verbs, heads, strict=True)
        if text.count(head) < heads.count(head) and text.count(verb) < verbs.count(verb)
        if any(head in command for command in commands)  # a cmdlet comes under a program's name
    ]
    hidden = ", ".join(list(dict.fromkeys(cut))[:MAX_IDS])
    return folders[0], text + f"\n(in the cut part: {hidden})" * bool(hidden)


def _shortened(command: str) -> str:
    """Folders go before the names of files do. The end stays, as a last step may stand there."""
    command = command.strip()
    if len(command) > MAX_COMMAND:
        command = _FOLDERS.sub("…/", command)
    if len(command) <= MAX_COMMAND:
        return command
    start, end = command[: MAX_COMMAND * 2 // 3], command[-MAX_COMMAND // 3 :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def _quoted(row: str, holds_handle: bool) -> str:
    start = clipped(row, MAX_QUOTE)
    # In JSON, a line break is spelled with a letter, which would seem to begin the next word.
    rest = _ESCAPE.sub(" ", row) if holds_handle and start != row else ""
    found = dict.fromkeys(IDENTIFIER.findall(rest))
    later = [name for name in found if name not in start][:MAX_IDS]
    if start != row:
        verdicts = filter(VERDICT.search, _ESCAPE.split(row[-MAX_SEARCHED:])[1:])
        later += [clipped(verdict, MAX_QUOTE) for verdict in verdicts][-1:]
    return start + f" (later in it: {', '.join(later)})" * bool(later)


def clipped(text: str, room: int) -> str:
    """With no tag whose partner would be cut off."""
    if len(text) <= room:
        return text
    return f"{_TAG.sub('', text[:room]) if '</' in text[room - 1 :] else text[:room]}…"
