"""What each known program does with the words that it is given. Only a listed one reads, and
some run another command: with a time limit, as another user, or on another machine."""

import itertools
import re
from typing import NamedTuple

from pact_proxy.core.agents.arguments import kind_of, normal
from pact_proxy.core.facts import File, Kind, Meaning

_SYSTEM_FOLDER = re.compile(r"^/(?:usr/(?:local/)?)?bin/")
_MODULE = re.compile(r"^(?:\S*python[\d.]*+(?: -[uBbIsq]++| -W \S++)*+ -m )?(?:coverage run -m )?")
_TESTS = re.compile(
    r"(?:\S*/)?(?:py\.?test|unittest|nosetests|tox|jest|vitest|mocha|rspec|phpunit|ctest|bats|prove"
    r"|node --test"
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
# These give the same again for the same files, so nothing that they say is said only once.
_CHECKS = re.compile(
    r"(?:\S*/)?(?:gcc|g\+\+|cc|clang(?:\+\+|-tidy)?|javac|rustc|shellcheck|yamllint|hadolint|rubocop"
    r"|stylelint|phpstan|sphinx-build|mkdocs build|sqlfluff (?:lint|parse)|coverage report"
    r"|(?:black|prettier|isort) --check|terraform validate)(?: |$)|\S++(?: [a-z]++)? --help$"
)
# Their effect depends on a project's own files, but their progress bars are their own.
_REDRAWING = re.compile(
    r"(?:mvnw?|gradlew?|docker (?:build|pull|push)|git clone)(?: |$)|wget (?!.*(?:O ?-|=-|/dev/))"
    r"|make(?: (?:-\S++|\d++|all|build|check|install))*+$"
)
_PRINTS_A_FILE = re.compile(r"gofmt|cmake -E|.* (?:--diff|--stdin\S*+|-)(?: |$)")
_AGENTS = re.compile(
    r"(?:claude|gemini|qwen|cursor-agent|copilot)(?: \S++)*? (?:-p|--print|--prompt) "
    r"|(?:codex exec|(?:opencode|goose) run) "
)
_SET_UP = re.compile(r"export\b|(?:source|\.) \S*(?:activate|conda\.sh)(?: |$)|conda activate ")
_QUIET = {"cd", "pushd", "popd", "pwd", "echo", "true", "false", "test", "["}
VIEWERS = {"cat", "nl", "head", "tail", "sed", "awk", "bat", "read"}
_EDITORS = {"tee", "touch", "mkdir", "patch", "apply_patch"}
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(\d{1,9}))?p")
_COUNT = re.compile(r"-?(?:n ?)?(\d{1,9})")

# No option makes these write or run anything.
_ALWAYS: dict[Kind, str] = {
    "source": "cat nl head tail tac zcat",
    "search": "grep egrep fgrep zgrep",
    "listing": "ls wc du df stat which whereis type realpath readlink ps",
    "unknown": "cd pushd popd pwd echo true false test [ basename dirname cut tr diff cmp comm od "
    "hexdump column paste rev seq jq whoami id uname nproc printenv md5sum sha256sum strings",
}
# These read, unless a word matches the pattern.
_UNLESS: dict[str, tuple[Kind, str]] = {
    "rg": ("search", r"--pre|--hostname-bin"),
    "ag": ("search", r"--pager"),
    "find": ("listing", r"-(?:delete|exec|ok|fprint|fls)"),
    "fd": ("listing", r"-\w*[xX]|--exec"),
    "tree": ("listing", r"-\w*[oR]"),
    "file": ("listing", r"-\w*C|--compile"),
    "sort": ("unknown", r"-\w*o|--o|--co"),
    "uniq": ("unknown", r"[^-]|-$"),  # its second operand is written
    "printf": ("unknown", r"-v"),
    "date": ("unknown", r"[^+]"),
    "env": ("unknown", r""),
    "awk": ("source", r"-[^F]|(?s:.*(?:system|getline|(?<!\|)\|(?!\|)|@|\bprint[^}]*>))"),
}
_SUBCOMMANDS: dict[str, dict[Kind, str]] = {
    "git": {
        "search": "grep",
        "listing": "status ls-files ls-tree",
        "unknown": "log diff show blame rev-parse rev-list cat-file describe shortlog merge-base",
    },
    "pip": {"listing": "list freeze", "unknown": "show"},
}
_GIT_DOES_MORE = re.compile(r"--ou|--ext|--op|--textconv|-\w*O")
_GIT_LISTS = re.compile(
    r"(?:branch|tag|remote)(?: (?:-[arv]++|--list|--all|--show-current))*+|(?:stash|worktree) list"
)
_GITHUB_READS = re.compile(r"(?:pr|issue|run|repo|release) (?:view|list|diff|checks|status)\b")
_GITHUB_POSTS = re.compile(r"-\w*[XfF]|--(?:method|field|raw-field|input)|graphql")
_ADDRESS = r"(?:\d++|\$|/(?:[^/\\]|\\.)*+/I?)"
_SED_COMMAND = re.compile(
    rf"(?:\s*+(?:{_ADDRESS}(?:,(?:{_ADDRESS}|\+\d++))?)?!?\s*+"
    r"(?:[pdq={}]|s([/|#])(?:(?!\1)[^\\]|\\.)*+\1(?:(?!\1)[^\\]|\\.)*+\1[gip]*+(?![^;}\s]));?)++"
)
_SED_FLAGS = {"-n", "-E", "-r", "-e", "-ne", "--quiet"}
_XARGS_FLAG = re.compile(r"-[0r]|-[nLP]\d++|-I\S++")
_KINDS = {name: kind for kind, names in _ALWAYS.items() for name in names.split()}


def meaning_of_program(words: list[str], is_literal: bool) -> Meaning:
    program, *given = words
    program = _SYSTEM_FOLDER.sub("", program)
    operands = [normal(word) for word in given if not word.startswith("-")]
    if kind := kind_if_reading(program, given, is_literal):
        if kind == "source":
            return _view(program, given)
        return Meaning("reads", kind, is_quiet=program in _QUIET)
    if program in ("bat", "batcat", "less", "more"):  # their options can run anything
        return _view(program, given)._replace(effect="unknown")
    if program == "sed" and edits_in_place(given):
        return Meaning("edits", writes=tuple(operands[-1:]))
    if program in _EDITORS or [program, *given[:1]] == ["git", "apply"]:
        return Meaning("edits", writes=tuple(operands))
    line = _MODULE.sub("", " ".join([program, *given])[:300])
    if _TESTS.match(line):
        return Meaning("runs", "tests", colours=True)
    if _BUILDS.match(line):
        return Meaning("runs", colours=not _PRINTS_A_FILE.match(line))
    if _CHECKS.match(line):
        return Meaning("runs")
    if _AGENTS.match(line):
        return Meaning(speaker="subagent")
    if _SET_UP.match(line):
        return Meaning("runs", is_quiet=True)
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


def kind_if_reading(program: str, given: list[str], is_literal: bool) -> Kind | None:
    if program in _KINDS:
        return _KINDS[program]
    if not is_literal:
        return None  # a variable may hold any option
    if program == "find":
        return _find(given)
    if program in _UNLESS:
        kind, does_more = _UNLESS[program]
        return None if any(re.match(does_more, word) for word in given) else kind
    if program == "sed":
        return "source" if _sed_only_prints(given) else None
    if program == "xargs":
        at = next((at for at, word in enumerate(given) if not _XARGS_FLAG.fullmatch(word)), None)
        return _each_file(given[at]) if at is not None else None
    if program == "gh":
        if given[:1] == ["api"]:  # a field or another method makes it a POST
            return None if any(map(_GITHUB_POSTS.match, given)) else "unknown"
        is_read = _GITHUB_READS.match(" ".join(given)) and not {"-w", "--web"} & set(given)
        return "unknown" if is_read else None
    return _subcommand(program, given)


def edits_in_place(given: list[str]) -> bool:
    return any(re.match(r"-[nEr]*i|--in-place", word) for word in given)


def _each_file(program: str) -> Kind | None:
    """Its words come from input, so only a program that reads with any of them will do."""
    kind = _KINDS.get(program)
    return "unknown" if kind == "source" else kind


def _find(given: list[str]) -> Kind | None:
    kind, does_more = _UNLESS["find"]
    for word, following in zip(given, [*given[1:], ""], strict=False):
        if word == "-exec" and (inner := _each_file(following)):
            kind = inner
        elif re.match(does_more, word):
            return None
    return kind


def _sed_only_prints(given: list[str]) -> bool:
    if any(word.startswith("-") and word not in _SED_FLAGS for word in given):
        return False
    pairs = itertools.pairwise(given)
    scripts = [word for flag, word in pairs if flag in ("-e", "-ne")]
    scripts = scripts or [word for word in given if word not in _SED_FLAGS][:1]
    return bool(scripts) and all(map(_SED_COMMAND.fullmatch, scripts))


def _subcommand(program: str, given: list[str]) -> Kind | None:
    if program == "git":
        while given[:1] in (["--no-pager"], ["-C"]):
            given = given[2:] if given[0] == "-C" else given[1:]
        if any(map(_GIT_DOES_MORE.match, given)):
            return None
        if _GIT_LISTS.fullmatch(" ".join(given)):
            return "listing"
        if given[:1] == ["show"] and len(given) == 2 and ":" in given[1]:
            return "source"
    kinds = _SUBCOMMANDS.get(program, {})
    return next((k for k, names in kinds.items() if given and given[0] in names.split()), None)


class Wrapper(NamedTuple):
    values: str = ""  # its options that take the next word
    operands: int = 0  # words before the command: a duration, a folder or a host
    is_elsewhere: bool = False  # the last of those names another machine
    has_shell: bool = False  # a shell there reads the command's words again
    has_packages: bool = False  # its `cat` is not the system's


class Inner(NamedTuple):
    words: list[str]
    place: str
    wrapper: Wrapper


_CONTAINER = Wrapper("-e --env --env-file -u --user -w --workdir --index", 1, True)
_POD = Wrapper("-n --namespace -c --container --context --kubeconfig", 1, True)
_ENVIRONMENT = Wrapper(
    "-n --name -p --prefix --python --with --extra --group --project --directory"
)
_WRAPPERS = {
    **dict.fromkeys(("time", "nohup", "command", "busybox"), Wrapper()),
    **dict.fromkeys(("npx", "bunx"), Wrapper(has_packages=True)),
    **dict.fromkeys(("bundle exec", "pnpm exec", "xvfb-run", "stdbuf"), Wrapper()),
    **{f"{name} run": _ENVIRONMENT for name in ("uv", "poetry", "pipenv", "pdm", "hatch", "pixi")},
    **{f"{name} run": _ENVIRONMENT for name in ("conda", "mamba", "micromamba")},
    **{f"{name} exec": _CONTAINER for name in ("docker", "podman", "nerdctl", "docker-compose")},
    **{f"{name} exec": _POD for name in ("kubectl", "oc", "lxc", "incus", "multipass")},
    "docker compose exec": _CONTAINER,
    "timeout": Wrapper("-s -k", 1),
    "nice": Wrapper("-n"),
    "env": Wrapper("-u -C"),
    "sudo": Wrapper("-u -g"),
    "doas": Wrapper("-u"),
    "wsl": Wrapper("-d -u --cd"),
    "ssh": Wrapper("-p -i -l -J -F -o", 1, True, True),
}
# With one of these, the wrapper itself writes, runs something else, or leaves the command running.
_DOES_MORE = re.compile(
    r"-[bfdDeELRS]$|--(?:detach|edit|output|split)|(?i:\S*command=)|(?!LC_|LANG=|TZ=)[A-Z_]++="
)
_SETTING = re.compile(r"\w++=")


def inner_command(words: list[str]) -> Inner | None:
    """None unless the first words are a wrapper that does nothing but run the rest."""
    lengths = (length for length in (3, 2, 1) if " ".join(words[:length]) in _WRAPPERS)
    if not (at := next(lengths, 0)):
        return None
    wrapper, operands = _WRAPPERS[" ".join(words[:at])], list[str]()
    while at < len(words):
        word = words[at]
        if word in wrapper.values.split():
            at += 1
            if _DOES_MORE.match("".join(words[at : at + 1])):
                return None
        elif _DOES_MORE.match(word):
            return None
        elif not (word.startswith("-") or _SETTING.match(word)):
            if len(operands) == wrapper.operands:
                place = operands[-1] if wrapper.is_elsewhere else ""
                return Inner(words[at:], place, wrapper)
            operands.append(word)
        at += 1
    return None
