"""Whose words a result holds besides the tool's: a person's, a subagent's, the harness's notes,
rules, or a document that a person named."""

import re
from collections.abc import Iterable, Sequence

from pact_proxy.core.agents.arguments import kind_of, scalars
from pact_proxy.core.agents.profile import AgentProfile
from pact_proxy.core.facts import File, Speaker
from pact_proxy.core.names import spaced

# It opens with fixed text, and is tried only there: to search with it would be slow.
_PERSON_SPOKE = re.compile(
    r"(?:user|human|operator)(?:'s)?[ _-](?:has |have |just |also )?(?:said|says|replied|answered"
    r"|responded|wrote|rejected|denied|declined|sent|added|provided the|feedback|note|reply|answer"
    r"|response|message|comment)\b(?:[^\n:>=(]{0,60}+:[ \n]|[>\]])"
)
_FROM_PERSON = re.compile(
    r"(?:message|note|feedback|reply|answer|instructions?) from (?:the )?(?:user|human|operator)\b"
)
_PERSON_KEYS = re.compile(
    r"(?:user|human|operator)_?(?:response|reply|answer|feedback|message|note|input|comment|edits)s?"
    r"|answers?|feedback",
    re.IGNORECASE,
)
_END = 2000  # characters at each end of a file's text in which a harness may speak

# Claude Code sends this after each result: as a system message, or as a reminder.
_COUNTER = re.compile(
    r"\s*+(?:<system-reminder>\s*+)?<total_tokens>\w++ tokens left</total_tokens>"
    r"\s*+(?:</system-reminder>\s*+)?"
)

_SKILL = re.compile(
    r"Base directory for this skill: (.++)|<skill>\s*+<name>[^<]*+</name>\s*+<path>([^<]++)</path>"
)

_RULES = (
    r"(?<![\w.-])\.[\w-]{2,20}+/(?:rules|instructions|steering|guidelines|skills?|microagents"
    r"|commands|prompts|memories)\b|(?<![\w.-])\.\w{2,20}rules\b|\bskills?/\S{1,200}\.md\b"
    r"|instructions\.md\b|\.mdc\b"
)
_SPECIFICATION = re.compile(r"\.(?:json|ya?ml|feature)$", re.IGNORECASE)
MAX_SPECIFICATION = 16_000  # characters; a larger file of that kind is data
_NAME = re.compile(r"(?<![\w./\\:~-])[\w./\\:~?=&%#-]{3,300}+")
_WORD = re.compile(r"[A-Z][A-Z_-]{2,40}+")
_TICKET = re.compile(
    r"(?:#|\b(?:issue|ticket|PR) |/(?:issues|pull|discussions|merge_requests|tickets)/)(\d{1,9})\b",
    re.IGNORECASE,
)
_TICKET_KEY = re.compile(r"\b[A-Z][A-Z\d]{1,9}-\d{1,7}\b")  # as Jira and Linear have
_GETTER = re.compile(r"get|read|view|show|fetch", re.IGNORECASE)
MAX_GETTER = 200  # characters of such a call
_ASKED_FOR = re.compile(
    r"(?:\b(?:view|show) #?|/(?:issues?|pulls?|browse)/|number: ?)([\w-]++)(?!/)"
)


def speaker_in(text: str, value: object, is_view: bool, wording: AgentProfile) -> Speaker:
    if any(phrase in text for phrase in wording.person):
        return "person"
    if any(phrase in text for phrase in wording.subagent):
        return "subagent"
    if any(phrase in text for phrase in wording.instructions):
        return "harness"
    if any(item and _PERSON_KEYS.fullmatch(key) for key, item, _ in scalars(value)):
        return "person"
    ends = (text[-_END // 4 :] if is_view else f"{text[:_END]}\n{text[-_END:]}").lower()
    if not any(word in ends for word in ("user", "human", "operator")):
        return "tool"  # much quicker than the patterns
    return "person" if _PERSON_SPOKE.search(ends) or _FROM_PERSON.search(ends) else "tool"


def notes_in(text: str, tags: tuple[str, ...]) -> list[str]:
    """Notes that a harness has put inside a text, with their tags."""
    opening = re.compile(rf"<({'|'.join(map(re.escape, tags))})(?: [^<>\n]{{0,200}}+)?>")
    found, at = [], 0
    while tag := opening.search(text, at):
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        at = end + len(closing) if end >= 0 else len(text)
        found.append(text[tag.start() : at])
    return found


def skill_in(text: str) -> str:
    """The path of the skill, if the text is one that a harness has put in the user's role."""
    found = _SKILL.match(text)
    return (found[1] or found[2]).strip() if found else ""


def is_counter(text: str) -> bool:
    return bool(_COUNTER.fullmatch(text))


def rules_pattern(files: Iterable[str]) -> re.Pattern[str]:
    """Finds a file of rules or a skill in a word. `files` may have `*` in their names."""
    listed = "|".join(re.escape(file).replace(r"\*", r"[\w.-]{0,60}") for file in files)
    return re.compile(rf"{_RULES}|(?<![\w-])(?:{listed})(?![\w-])", re.IGNORECASE)


def is_document(file: File, text: str) -> bool:
    is_specification = _SPECIFICATION.search(file.path) and len(text) < MAX_SPECIFICATION
    is_bare = _WORD.fullmatch(_last_part(file.path))  # such as `SPEC`
    return bool(is_specification or is_bare) or kind_of([file]) in ("prose", "image")


def names_in(text: str) -> set[str]:
    """The files and URLs that a person's words may name. `README` names `README.md`."""
    text = f"{text} {spaced(text)}" if not text.isascii() else text
    found = (name.rstrip(".:?") for name in _NAME.findall(text))
    names = {_last_part(name).lower() for name in found if "." in name or _WORD.fullmatch(name)}
    return names | {f"#{key}" for key in (*_TICKET.findall(text), *_TICKET_KEY.findall(text))}


def is_named(path: str, names: set[str]) -> bool:
    name = _last_part(path).lower()
    # Of a name with spaces, only the last word is known to be a file's.
    return not names.isdisjoint((name, name.partition(".")[0], name.rpartition(" ")[2]))


def names_one(words: Sequence[str], names: set[str]) -> bool:
    """Whether a call that is not known to show a file mentions a named document."""
    return any(is_named(word, names) and kind_of([File(word)]) == "prose" for word in words)


def ticket_fetched(tool: str, text: str, names: set[str]) -> str:
    """The named ticket that a call asks to see. `text` is all that the call holds."""
    is_getter = _GETTER.search(tool) and len(text) < MAX_GETTER
    found = text.split() if is_getter else []
    found += _ASKED_FOR.findall(text)
    return next((word for word in found if f"#{word.removeprefix('#')}" in names), "")


def _last_part(path: str) -> str:
    return path.rstrip("/") if "://" in path else path.replace("\\", "/").rpartition("/")[2]
