"""Text that instructs the agent, and so must stay whatever its age."""

import re
from fnmatch import fnmatchcase

from pact_proxy.core.actions import Action
from pact_proxy.core.policy import Policy

_RULES_FILE = re.compile(
    r"\b(?:AGENTS|CLAUDE|GEMINI|SKILL|CONVENTIONS)(?:\.\w++)?\.md\b|copilot-instructions\.md"
    r"|\.(?:cursor|cline|windsurf)rules|\.cursor/rules/|\b(?:skills|microagents)/\S{0,200}\.md\b",
    re.IGNORECASE,
)
# Their results are a skill, a person's answer, the harness's checklist or a sub-agent's report.
_INSTRUCTING_TOOL = re.compile(
    r"skill|ask_?(?:user|followup)|user_input|exit_?plan|^(?:submit|task|agent|delegate)$",
    re.IGNORECASE,
)
_PLAN_TOOL = re.compile(r"todo|update_plan|task_tracker|^plan$", re.IGNORECASE)
_PERSON_SPOKE = (  # apart, because a pattern that opens with fixed text is found much faster
    re.compile(r"The user (?:doesn't want|rejected|said|added a new task|sent|has answered)"),
    re.compile(r"nterrupted by user(?<=[Ii]nterrupted by user)"),
)
_INSTRUCTION_TAG = re.compile(
    r"<(system[-_]reminder|EXTRA_INFO|IMPORTANT|(?:user_)?instructions|user_message|feedback)>",
    re.IGNORECASE,
)
_CHECKBOX = re.compile(r"\s*+(?:(?:[-*]|\d++[.)]) )?(?:\[[ xX~-]\]|[☐☑✅⬜]) ")
_STEP = re.compile(r"\s*+(?:\d++[.)]|[-*]) ")
_PLAN_HEADING = re.compile(r"\b(?:plan|to-?do|checklist|next steps)\b", re.IGNORECASE)
_WORD_BREAK = re.compile(r"[\s'\"=;|&<>()]+")


def is_protected(action: Action, output: str, policy: Policy) -> bool:
    command = action.subject.partition("\n")[0] if action.edits else action.subject
    if _INSTRUCTING_TOOL.search(action.tool or command.partition(" ")[0]):
        return True
    if _RULES_FILE.search(command) or any(sign.search(output) for sign in _PERSON_SPOKE):
        return True
    return any(fnmatchcase(action.tool, tool) for tool in policy.protect_tools) or any(
        fnmatchcase(word, path) or fnmatchcase(word, f"*/{path}")
        for path in policy.protect_paths
        for word in _WORD_BREAK.split(command)
    )


def is_plan(action: Action) -> bool:
    return bool(_PLAN_TOOL.search(action.tool))


def instructions_in(output: str) -> list[str]:
    """Notes that the agent's harness has put inside a tool result, with their tags."""
    found, at = [], 0
    while tag := _INSTRUCTION_TAG.search(output, at):
        closing = f"</{tag[1]}>"
        end = output.find(closing, tag.end())
        at = end + len(closing) if end >= 0 else len(output)
        found.append(output[tag.start() : at])
    return found


def plan_in(prose: str) -> str:
    """A checklist, or a list under a line that calls it a plan."""
    lines = [line for line in prose.split("\n") if line.strip()]
    boxes = [at for at, line in enumerate(lines) if _CHECKBOX.match(line)]
    if len(boxes) >= 2:
        return "\n".join(lines[boxes[0] : boxes[-1] + 1])
    for at, line in enumerate(lines):
        if line.rstrip("* ").endswith(":") or line.startswith("#"):
            end = at + 1
            if _PLAN_HEADING.search(line[-80:]):
                while end < len(lines) and (_STEP.match(lines[end]) or lines[end][0] == " "):
                    end += 1
            if end - at > 2:
                return "\n".join(lines[at:end])
    return ""
