"""Follows files through a conversation's views and edits, to tell whether a new edit fits."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pact_proxy.core.agents import javascript
from pact_proxy.core.agents.arguments import Arguments, normal, scalars, text_in
from pact_proxy.core.agents.results import MAX_STUB
from pact_proxy.core.facts import Action, File, Result
from pact_proxy.replay.facts import unwrapped, visible_lines

_PATCH = "*** Begin Patch"
_OLD = re.compile(r"(?:old|original)_?(?:str|string|text|content|code)?|search", re.IGNORECASE)
_NEW = re.compile(r"new_?(?:str|string|text|content|code)?|replace(?:ment)?", re.IGNORECASE)
_BLOCK_START, _BLOCK_END = re.compile(r"[<-]{3,9} SEARCH>?"), re.compile(r"[>+]{3,9} REPLACE")
_BLOCK_NOTE = re.compile(r":\w+:\s*\d+|-{7}")  # where the text is, in Roo's form of a block
_FILE_HEADING = re.compile(r"\*\*\* (?:Update|Add|Delete) File: (.+)|\+\+\+ (?:b/)?(\S+).*")


class Replacement(NamedTuple):
    path: str  # empty if the tool edits whichever file is open
    old: str
    new: str
    is_exact: bool = False  # the tool forgives no difference in indentation


def replacements_in(action: Action, arguments: Arguments) -> list[Replacement]:
    does = action.does
    path = does.writes[0] if len(does.writes) == 1 else ""
    if does.effect == "edits" and (named := list(_named(path, _with_options(arguments)))):
        return named
    if _PATCH in action.body:  # it may be a program's input, or a string in code that calls tools
        inner = javascript.calls_in(str(arguments.get("input", "")))
        in_code = "\n".join(text_in(given) for _, given in inner)
        return list(_hunks(in_code if _PATCH in in_code else action.body))
    if does.effect != "edits" or does.is_whole_file:
        return []
    is_bare = "\n" not in text_in(arguments)
    return list(_blocks(path, action.body, names_files=is_bare)) or list(_hunks(action.body))


def _with_options(arguments: Arguments) -> Arguments:
    """A tool that is typed like a program takes its arguments as options."""
    with suppress(ValueError):
        words = shlex.split(str(arguments.get("command", "")))
        options = {key[2:]: value for key, value in pairwise(words) if key.startswith("--")}
        return {**arguments, **options}
    return arguments


def _named(path: str, arguments: Arguments) -> Iterator[Replacement]:
    for key, old, holder in scalars(arguments):
        if isinstance(old, str) and _OLD.fullmatch(key) and not holder.get("use_regex"):
            new = next((value for name, value in holder.items() if _NEW.fullmatch(name)), "")
            yield Replacement(path, old, str(new or ""), is_exact=True)


def _blocks(path: str, text: str, names_files: bool) -> Iterator[Replacement]:
    """SEARCH/REPLACE blocks. Outside a call's arguments, the line above one may name its file."""
    sides: list[list[str]] = []
    above = ""
    for line in text.split("\n"):
        mark = line.strip().removeprefix("<diff>").removesuffix("</diff>")
        if _BLOCK_START.fullmatch(mark):
            is_name = names_files and re.fullmatch(r"[^\s<>]+\.\w+", above)
            sides, path = [[]], normal(above) if is_name else path
        elif not sides:
            above = above if not mark or mark.startswith("```") else mark
        elif mark == "=======" and len(sides) == 1:
            sides.append([])
        elif _BLOCK_END.fullmatch(mark):
            yield Replacement(path, "\n".join(sides[0]), "\n".join(sides[-1]))
            sides, above = [], ""
        elif sides != [[]] or not _BLOCK_NOTE.fullmatch(mark):
            sides[-1].append(line)


def _hunks(text: str) -> Iterator[Replacement]:
    """Of a unified diff, or of a patch in the form that `apply_patch` takes."""
    path, old, new = "", list[str](), list[str]()
    for line in [*text.split("\n"), "@@"]:
        heading = _FILE_HEADING.fullmatch(line)
        if path and line[:1] in (" ", "-", "+", "") and not (heading or line.startswith("--- ")):
            old += [line[1:]] if line[:1] != "+" else []
            new += [line[1:]] if line[:1] != "-" else []
            continue
        if old or new:
            yield Replacement(path, "\n".join(old), "\n".join(new))
        old, new = [], []
        if heading:
            path = normal((heading[1] or heading[2]).strip())
        elif not line.startswith(("@@", "\\", "*** Move", "*** End of File")):
            path = ""


@dataclass
class _Text:
    path: str  # empty for text that may come from any file, such as a search's output
    text: str
    is_view: bool = False


class Files:
    def __init__(self) -> None:
        self._texts: list[_Text] = []
        self._whole_from: dict[str, int] = {}  # where each file's newest whole text is among those
        self._unknown: set[str] = set()  # changed in a way that cannot be followed

    def hear(self, text: str, path: str = "") -> None:
        self._texts.append(_Text(path, _plain(unwrapped(text))))

    def see(self, result: Result) -> None:
        action, text = result.action, "\n".join(result.lines.contents)
        shows = action.does.shows
        if result.same_as or len(shows) != 1 or result.ending == "badly":
            self.hear(text)
            return
        view = _Text(shows[0].path, _plain(unwrapped(text)), is_view=True)
        earlier = [old for old in self._texts if is_same_file(old.path, view.path)]
        # A tool may cut a file short, and an agent may leave a stub. Then earlier text still holds.
        longest = max((len(old.text) for old in earlier), default=MAX_STUB)
        if is_whole(result) and longest < 2 * len(view.text):
            self._replace(view)
        else:
            self._texts.append(view)

    def change(self, action: Action, replacements: list[Replacement]) -> None:
        """For an action that is not known to have failed."""
        does = action.does
        for path, old, new, _ in replacements:
            old, new = _plain(old), _plain(new)
            for held in self._texts if old.strip() else ():
                if not held.path or not path or is_same_file(held.path, path):
                    held.text = held.text.replace(old, new)
            self._texts.append(_Text(path, new))
        if replacements:
            return
        if does.is_whole_file and len(does.writes) == 1 and "\n" in action.body:
            self._replace(_Text(does.writes[0], _plain(action.body)))
            return
        self.hear(action.body)
        self._unknown.update(does.writes)
        if does.effect == "unknown" and "\n" in action.body.strip():  # a script may edit anything
            paths = {held.path for held in self._texts if held.path}
            self._unknown.update(path for path in paths if path.rpartition("/")[2] in action.body)

    def lacks(self, edit: Replacement, made: str) -> bool:
        """Whether its old text is known not to be in its file, nor in what its reply `made`."""
        if any(is_same_file(path, edit.path) or not edit.path for path in self._unknown):
            return False
        wholes = (at for path, at in self._whole_from.items() if is_same_file(path, edit.path))
        start = max(wholes, default=0)
        texts = [
            held
            for held in [*self._texts[start:], _Text("", _plain(made))]
            if not edit.path or not held.path or is_same_file(held.path, edit.path)
        ]
        old = _plain(edit.old)
        if any(old in held.text for held in texts):
            return False
        lines = [line.strip() for line in old.split("\n")]
        views = (held.text for held in texts if held.is_view)
        if edit.is_exact and any(_in_a_row(lines, view) for view in views):
            return True  # it is there, but indented otherwise
        # It may span two views, or stand behind a search's file names.
        return not all(any(line in held.text for held in texts) for line in lines)

    def _replace(self, whole: _Text) -> None:
        """From here on, older text says nothing of its file."""
        self._unknown = {path for path in self._unknown if not is_same_file(path, whole.path)}
        self._texts.append(whole)
        self._whole_from[whole.path] = len(self._texts) - 1


def is_same_file(a: str, b: str) -> bool:
    """One may be relative to a folder that the other spells out."""
    return bool(a and b) and (a == b or a.endswith(f"/{b}") or b.endswith(f"/{a}"))


def lines_shown(result: Result, file: File) -> File:
    """A tool may show less than it was asked for. Then its line numbers say what."""
    numbers = [number for number in result.lines.numbers if number is not None]
    is_known = numbers and len(result.action.does.shows) == 1
    return File(file.path, min(numbers), max(numbers)) if is_known else file


def is_whole(result: Result) -> bool:
    file = result.action.does.shows[0]
    return file[1:] == (1, None) and lines_shown(result, file).first == 1


def _plain(text: str) -> str:
    """Without what tools show differently: line numbers, line ends, tabs and blank lines."""
    return "\n".join(line.expandtabs() for line in visible_lines(text))


def _in_a_row(lines: list[str], text: str) -> bool:
    return "\n".join(lines) in "\n".join(line.strip() for line in text.split("\n"))
