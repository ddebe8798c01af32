"""Takes a POSIX shell's command line apart."""

import re

import tree_sitter_bash
from tree_sitter import Language, Node

from pact_proxy.core.agents.shell.script import UNREAD, Command, Script
from pact_proxy.core.agents.syntax import nodes_of, text_of

_BASH = Language(tree_sitter_bash.language())
_FILLED_IN = re.compile(r"\$[\w{(@*'\"]|`|[<>]\(|\{[^{}]*+(?<!\{)\}")
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\([^\w.])""", re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\$`])')
_HARMLESS_VARIABLE = re.compile(r"[a-z_]\w*+|LC_\w++|LANG|TZ|COLUMNS|NO_COLOR")
# A here-document is text for a program, and would only slow the parser down.
_QUOTED_HEREDOC = re.compile(r"<<-?\s*+(['\"])(\w{1,40})\1[^\n]*+\n?")


def parse(line: str) -> Script | None:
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
