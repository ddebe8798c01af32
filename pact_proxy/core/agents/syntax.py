"""Takes an action's code apart, with tree-sitter. Either shell's line becomes a `Script`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
import tree_sitter_powershell
from tree_sitter import Language, Node, Parser

MAX_CODE = 50_000  # characters; longer code is left unread, so its effect is unknown

_BASH = Language(tree_sitter_bash.language())
_FILLED_IN = re.compile(r"\$[\w{(@*'\"]|`|[<>]\(|\{[^{}]*+(?<!\{)\}")
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\([^\w.])""", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\$`])')
_HARMLESS_VARIABLE = re.compile(r"[a-z_]\w*+|LC_\w++|LANG|TZ|COLUMNS|NO_COLOR")
# A here-document is text for a program, and would only slow the parser down.
_QUOTED_HEREDOC = re.compile(r"<<-?\s*+(['\"])(\w{1,40})\1[^\n]*+\n?")

_POWERSHELL = Language(tree_sitter_powershell.language())
_LIKE = {
    "cat": "get-content gc cat type",
    "ls": "get-childitem gci ls dir get-item test-path resolve-path",
    "grep": "select-string sls findstr",
    "cd": "set-location cd push-location pop-location get-location",
    "echo": "write-output write-host",
    "head": "select-object select where-object where sort-object sort format-table format-list "
    "out-string out-null",
    "wc": "measure-object measure",
    "tee": "set-content add-content out-file",
}
_PROGRAMS = {cmdlet: program for program, names in _LIKE.items() for cmdlet in names.split()}
_NATIVE = ("git", "rg", "python", "pytest", "npm", "npx", "dotnet", "cargo", "go", "pip")
_MAY_DO_ANYTHING = {
    "invokation_expression",
    "assignment_expression",
    "command_invokation_operator",
    "function_statement",
}
_PARAMETERS_WITH_VALUES = {"-totalcount", "-head", "-tail", "-first", "-last", "-skip", "-encoding"}


class Command(NamedTuple):
    words: list[str]
    is_literal: bool = True  # no word is filled in as it runs
    is_piped: bool = False  # it reads the output of the command before it


UNREAD = Command([""])  # stands for syntax that may do anything


class Script(NamedTuple):
    commands: list[Command]  # those inside substitutions and loops too
    targets: list[str]  # the files that output is sent to
    mentions: list[str]  # words of no command: the files that are read as input, and a loop's list


def nodes_of(code: str, language: Language) -> list[Node] | None:
    """Every node in the order of the text, or None if the code cannot be read."""
    if len(code) > MAX_CODE:
        return None
    root = Parser(language).parse(code.encode()).root_node
    return None if root.has_error else list(_descend(root))


def text_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _descend(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def parse_bash(line: str) -> Script | None:
    nodes = nodes_of(_without_document(line), _BASH)
    if nodes is None:
        return None
    script, is_piped, has_document = Script([], [], []), False, False
    for node in nodes:
        match node.type:
            case "command":
                script.commands.append(_command(node, is_piped))
                is_piped = False
            case "|" | "|&":
                is_piped = True
            case "file_redirect":
                _redirect(node, script)
            case "heredoc_redirect":
                has_document = True
                if node.child_by_field_name("argument") or "`" in text_of(node):
                    script.commands.append(UNREAD)
            case "variable_assignment" | "for_statement":
                name = node.child_by_field_name("name") or node.child_by_field_name("variable")
                script.mentions.extend(map(text_of, node.children_by_field_name("value")))
                if not _HARMLESS_VARIABLE.fullmatch(text_of(name)):  # such as PATH or GIT_PAGER
                    script.commands.append(Command(["export"]))
            case "function_definition" | "&" | "declaration_command" | "unset_command":
                script.commands.append(Command(["export"]) if "export" in text_of(node) else UNREAD)
    if has_document and not script.targets:
        script.commands.append(UNREAD)
    return script


def _without_document(line: str) -> str:
    opening = _QUOTED_HEREDOC.search(line)
    if not opening or any(line.count(quote, 0, opening.start()) % 2 for quote in "'\""):
        return line
    end = f"{line}\n".find(f"\n{opening[2]}\n", opening.end() - 1)
    return line if end < 0 else line[: opening.end()] + line[end + 1 :]


def _command(node: Node, is_piped: bool) -> Command:
    parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
    is_literal = not any(
        part and part.type != "raw_string" and _FILLED_IN.search(text_of(part)) for part in parts
    )
    return Command([_QUOTED.sub(_unquoted, text_of(part)) for part in parts], is_literal, is_piped)


def _unquoted(match: re.Match[str]) -> str:
    return _ESCAPE.sub(r"\1", match[2]) if match[2] else match[1] or match[3] or ""


def _redirect(node: Node, script: Script) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    targets = [
        _QUOTED.sub(_unquoted, text_of(n)) for n in node.children_by_field_name("destination")
    ]
    if len(targets) > 1 or any(target.startswith(("/dev/tcp", "/dev/udp")) for target in targets):
        script.commands.append(UNREAD)  # words after a target are the command's own
    elif targets and ">" in operator:
        is_stream = operator == ">&" and targets[0].isdigit()
        if not is_stream and targets[0] not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            script.targets.append(targets[0])
    else:
        script.mentions.extend(targets)


def parse_powershell(line: str) -> Script | None:
    """Cmdlets come out as the programs that they resemble."""
    nodes = nodes_of(line, _POWERSHELL)
    if nodes is None:
        return None
    script, is_piped = Script([], [], []), False
    for node in nodes:
        if node.type == "command":
            script.commands.append(_cmdlet(node, is_piped))
        elif node.type == "redirected_file_name" and text_of(node).strip() != "$null":
            script.targets.append(text_of(node).strip(" '\""))
        elif node.type in _MAY_DO_ANYTHING:
            script.commands.append(UNREAD)
        is_piped = node.type == "|"
    return script


def _cmdlet(node: Node, is_piped: bool) -> Command:
    name = text_of(node.child_by_field_name("command_name")).lower()
    elements = node.child_by_field_name("command_elements")
    parts = [e for e in elements.named_children if e.type != "redirection"] if elements else []
    words = [text for part in parts if (text := text_of(part).strip(" '\""))]
    if name not in _PROGRAMS:
        is_literal = not any("$" in word or "(" in word or "@" in word for word in words)
        return Command([name, *words], is_literal, is_piped) if name in _NATIVE else UNREAD
    operands = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word[0] not in "-{" and before.lower() not in _PARAMETERS_WITH_VALUES
    ]
    return Command(
        [_PROGRAMS[name], *([] if is_piped and name != "out-file" else operands)], True, is_piped
    )
