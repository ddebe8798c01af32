"""What a shell command does. It only reads if every part of it is on a list of readers."""

import re
from itertools import takewhile

from pact_proxy.core.agents.arguments import normal
from pact_proxy.core.agents.programs import VIEWERS, inner_command, meaning_of_program
from pact_proxy.core.agents.syntax import parse_bash, parse_powershell
from pact_proxy.core.facts import File, Meaning, combined

MAX_NESTING, MAX_COMMANDS = 5, 200
MAX_WRAPPER, MAX_VERB = 24, 4  # words
_PLAIN_WORD = re.compile(r"[\w./-]{1,24}")
_CMDLET = re.compile(r"(?:^|[|;(]\s*+)[A-Z][a-z]{2,9}-[A-Z][A-Za-z]++\b", re.MULTILINE)
_WORD_BREAK = re.compile(r"[\s'\"=;|&<>()]++")
_POWERSHELLS = ("powershell", "powershell.exe", "pwsh", "pwsh.exe")
_SHELLS = ("sh", "bash", "zsh", "dash", *_POWERSHELLS)
_SCRIPT_FLAG = re.compile(r"-l?c|-[Cc]ommand")
_OPTION_NAME = re.compile(r"^--[\w-]++=")
_SHELL_FLAGS = ("-l", "-noprofile", "-nologo", "-noninteractive")


def meaning_of(line: str, is_powershell: bool = False, depth: int = 0) -> Meaning:
    first_line = line.partition("\n")[0]
    parse = parse_powershell if is_powershell or _CMDLET.search(first_line) else parse_bash
    script = parse(line) if depth < MAX_NESTING else None
    if script is None or len(script.commands) > MAX_COMMANDS:
        return Meaning(words=tuple(map(normal, _WORD_BREAK.split(first_line[:2000]))))
    pipelines: list[Meaning] = []
    for command in script.commands:
        meaning = meaning_of_words(command.words, command.is_literal, depth)
        if meaning.effect != "reads" and not (meaning.is_quiet or meaning.verbs):
            meaning = meaning._replace(verbs=_verb_of(command.words))
        if command.is_piped and pipelines:
            meaning = _piped(pipelines.pop(), meaning, command.words)
        elif meaning.shows and not meaning.shows[0].path:  # it copies a here-document
            meaning = Meaning(meaning.effect, words=meaning.words, is_quiet=True)
        pipelines.append(meaning)
    if script.targets:
        pipelines.append(
            Meaning(
                "edits",
                writes=tuple(map(normal, script.targets)),
                is_whole_file=">>" not in first_line,
            )
        )
    whole = combined(pipelines)
    return whole._replace(words=(*whole.words, *map(normal, script.mentions)))


def meaning_of_words(words: list[str], is_literal: bool = True, depth: int = 0) -> Meaning:
    shell, *flags = words
    shell = normal(shell).rpartition("/")[2].lower()
    has_script = is_literal and len(flags) > 1 and _SCRIPT_FLAG.fullmatch(flags[-2])
    if shell in _SHELLS and has_script and all(f.lower() in _SHELL_FLAGS for f in flags[:-2]):
        return meaning_of(flags[-1], shell in _POWERSHELLS, depth + 1)
    named = tuple(normal(word) for word in words if "\n" not in word)
    if depth < MAX_NESTING and (inner := inner_command(words)):
        if not inner.wrapper.has_shell:
            does = meaning_of_words(inner.words, is_literal, depth + 1)
            does = (
                only_shown(does) if inner.wrapper.has_packages and does.effect != "runs" else does
            )
        else:
            does = meaning_of(" ".join(inner.words), depth=depth + 1)
            does = does if is_literal else only_shown(does)
        return _at(inner.place, does)._replace(words=(*named, *does.words))
    does = meaning_of_program(words, is_literal)
    if does == Meaning() and depth < MAX_NESTING:
        does = _behind_a_stranger(words, depth)
    return does._replace(words=named)


def only_shown(does: Meaning) -> Meaning:
    """For a command that something unknown runs: its view of a file counts, and nothing else."""
    is_view = does.kind in ("source", "prose") and does.shows and all(f.path for f in does.shows)
    return Meaning(kind=does.kind, shows=does.shows) if is_view else Meaning()


def _verb_of(words: list[str]) -> tuple[str, ...]:
    """Such as `git commit --amend`."""
    verb = " ".join(takewhile(_PLAIN_WORD.fullmatch, words[:MAX_VERB]))
    return (verb,) if verb else ()


def _behind_a_stranger(words: list[str], depth: int) -> Meaning:
    """An unknown program whose last words read a file is taken to run them."""
    script = _OPTION_NAME.sub("", words[-1])
    if " " in script and not VIEWERS.isdisjoint(script[:200].split()):
        at, does = len(words) - 1, meaning_of(script, depth=depth + 1)
    elif at := next((at for at, word in enumerate(words[:MAX_WRAPPER]) if word in VIEWERS), 0):
        program = "cat" if words[at] == "read" else words[at]
        does = meaning_of_program([program, *words[at + 1 :]], is_literal=True)
    else:
        return Meaning()
    if not any("." in file.path or "/" in file.path for file in does.shows):
        return Meaning()
    return _at(" ".join(words[:at]).replace("/", " "), only_shown(does))


def _at(place: str, does: Meaning) -> Meaning:
    """Two machines' files are not the same, though their paths are."""
    if not place:
        return does
    there = f"{place}:/"
    return does._replace(
        shows=tuple(f._replace(path=f.path and there + f.path.lstrip("/")) for f in does.shows),
        writes=tuple(there + path.lstrip("/") for path in does.writes),
    )


def _piped(source: Meaning, then: Meaning, words: list[str]) -> Meaning:
    """What comes out of a pipe is what its last program makes of it."""
    both, program = combined([source, then]), words[0]
    if then.effect != "reads" and program != "tee":
        return both._replace(kind=then.kind, shows=(), numbering="", colours=then.colours)
    if then.numbering:
        return both._replace(kind=source.kind, shows=source.shows, numbering=then.numbering)
    # Only a filter that passes lines on as they are leaves their numbers as the tool wrote them.
    keeps_lines = program in ("head", "tail", "grep", "cat") or " ".join(words[:2]) == "sed -n"
    kind = source.kind
    if (source.shows and then.kind in ("search", "listing")) or (
        source.effect == "reads" and program == "xargs"
    ):
        kind = then.kind
    is_range = len(source.shows) == len(then.shows) == 1 and source.shows[0].first == 1
    lines = then.shows[0][1:] if is_range else (0, None)
    shows = tuple(File(file.path, *lines) for file in source.shows)
    numbering = source.numbering if keeps_lines else ""
    return both._replace(kind=kind, shows=shows, numbering=numbering, colours=source.colours)
