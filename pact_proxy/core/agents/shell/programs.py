"""What each known program does with the words that it is given."""

import re

from pact_proxy.core.agents.arguments import normal
from pact_proxy.core.agents.paths import kind_of
from pact_proxy.core.agents.shell import readers
from pact_proxy.core.facts import File, Meaning

_SYSTEM_FOLDER = re.compile(r"^/(?:usr/(?:local/)?)?bin/")
_WRAPPER = re.compile(
    r"(?:timeout (?:-\S++ )*+[\d.]++\w?|time|nice|xvfb-run(?: -a)?|npx|bunx|(?:uv|poetry|pipenv|pdm"
    r"|hatch|conda) run|(?:bundle|pnpm) exec|\S*python[\d.]*+(?: -[uB]| -W \S++)*+ -m"
    r"|coverage run -m) "
)
_TESTS = re.compile(
    r"(?:\S*/)?(?:py\.?test|unittest|nosetests|tox|jest|vitest|mocha|rspec|phpunit|ctest|bats"
    r"|(?:go|cargo|dotnet|mvnw?|gradlew?|make|swift|mix|deno|bun|django|playwright) test"
    r"|(?:npm|pnpm|yarn|mise|just)(?: run)? test[\w:-]*+)(?: |$)"
    r"|(?:\S*python[\d.]*+ )?\S*(?:runtests\.py|manage\.py test|bin/test)(?: |$)"
)
_BUILDS = re.compile(
    r"(?:\S*/)?(?:(?:pip3?|uv pip|conda|apt|apt-get|npm|pnpm|yarn|bundle) (?:-\S++ )*+(?:install|ci"
    r"|add|update)|uv sync|(?:go|cargo|dotnet) (?:build|vet|check|clippy)|tsc|mypy|pyright|ruff"
    r"|flake8|pylint|eslint|golangci-lint|gofmt|py_compile|cmake|ninja"
    r"|(?:npm|pnpm|yarn|mise|just)(?: run)? (?:build|lint|fmt|typecheck)[\w:-]*+)(?: |$)"
)
# Their effect depends on a project's own files, but their progress bars are their own.
_REDRAWING = re.compile(r"(?:make|mvnw?|gradlew?|wget|docker (?:build|pull|push)|git clone)(?: |$)")
_AGENTS = re.compile(
    r"(?:claude|gemini|qwen|cursor-agent|copilot)(?: \S++)*? (?:-p|--print|--prompt) "
    r"|(?:codex exec|(?:opencode|goose) run) "
)
_SET_UP = re.compile(r"export\b|(?:source|\.) \S*(?:activate|conda\.sh)(?: |$)|conda activate ")
_EDITORS = {"tee", "touch", "mkdir", "patch", "apply_patch"}
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}))?p")
_COUNT = re.compile(r"-?(?:n ?)?(\d{1,9})")


def meaning_of_program(words: list[str], is_literal: bool) -> Meaning:
    program, *given = words
    program = _SYSTEM_FOLDER.sub("", program)
    operands = [normal(word) for word in given if not word.startswith("-")]
    if kind := readers.kind_if_reading(program, given, is_literal):
        return _view(program, given) if kind == "source" else Meaning("reads", kind)
    if program == "sed" and readers.edits_in_place(given):
        return Meaning("edits", writes=tuple(operands[-1:]))
    if program in _EDITORS or [program, *given[:1]] == ["git", "apply"]:
        return Meaning("edits", writes=tuple(operands))
    line = " ".join([program, *given])[:300]
    while wrapper := _WRAPPER.match(line):
        line = line[wrapper.end() :]
    if _TESTS.match(line):
        return Meaning("runs", "tests", colours=True)
    if _BUILDS.match(line):
        return Meaning("runs", colours=True)
    if _AGENTS.match(line):
        return Meaning(speaker="subagent")
    if _SET_UP.match(line):
        return Meaning("runs")
    return Meaning(colours=bool(_REDRAWING.match(line)))


def _view(program: str, given: list[str]) -> Meaning:
    """A view of no file has an empty path: it stands in a pipe."""
    paths = [w for w in given if not w.startswith(("-", "+")) and not w.isdigit()]
    first, last = 1, None
    if program in ("sed", "awk") and paths:
        script = paths.pop(0)
        if lines := _SED_RANGE.fullmatch(script):
            first, last = int(lines[1]), int(lines[2] or lines[1])
        else:
            first = 0
    elif program == "git":
        paths = [path.partition(":")[2] for path in paths if ":" in path]
    elif program in ("tail", "tac"):
        first = 0
    elif program == "head":
        last = next((int(count[1]) for w in given if (count := _COUNT.fullmatch(w))), 10)
    files = [File(normal(path), first, last) for path in paths or [""]]
    is_numbered = program == "nl" or (program == "cat" and "-n" in given)
    if program == "nl" and not set(given) - set(paths) <= {"-ba", "-b", "a"}:
        is_numbered = False  # other options change the numbers' form
    return Meaning("reads", kind_of(files), shows=tuple(files), numbering="\t" * is_numbered)
