"""Takes a PowerShell command line apart. Cmdlets come out as the programs that they resemble."""

import tree_sitter_powershell
from tree_sitter import Language, Node

from pact_proxy.core.agents.shell.script import UNREAD, Command, Script
from pact_proxy.core.agents.syntax import nodes_of, text_of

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


def parse(line: str) -> Script | None:
    nodes = nodes_of(line, _POWERSHELL)
    if nodes is None:
        return None
    script, is_piped = Script([], [], []), False
    for node in nodes:
        if node.type == "command":
            script.commands.append(_command(node, is_piped))
        elif node.type == "redirected_file_name" and text_of(node).strip() != "$null":
            script.targets.append(text_of(node).strip(" '\""))
        elif node.type in _MAY_DO_ANYTHING:
            script.commands.append(UNREAD)
        is_piped = node.type == "|"
    return script


def _command(node: Node, is_piped: bool) -> Command:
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
