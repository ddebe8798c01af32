"""What an action spells out, and which messages show it. A fact is one of three things:

- a line that the action quotes, as an edit must;
- a name that it mentions: a file, an identifier or a long number;
- a use of a name. To write code with an identifier, the model needs a line that held it.
"""

import builtins
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from pact_proxy.core.agents.arguments import text_in
from pact_proxy.core.agents.output import json_in
from pact_proxy.core.lines import TERMINAL_CODE
from pact_proxy.core.names import words_in
from pact_proxy.core.turns import Entry, Reply, Turn
from pact_proxy.replay.sizes import Message, messages_of

LINE, NAME, USE = "line ", "name ", "use "  # each fact is a string that starts with its kind

MIN_QUOTE = 25  # characters; a shorter line can be written from memory
MIN_CODE_LINES = 4  # a shorter action only mentions its identifiers
MAX_NAME = 60
MAX_SHORT_NUMBER = 3  # digits
KEPT_OF_A_LINE = 60  # a line that is cut after this many characters still shows a use

_NUMBERING = re.compile(r"\A\s*+\d++[:\t→]")
_UNLIKE_PROSE = re.compile(r"\d|[a-z][A-Z]|[^\W_]_|_[^\W\d_]")
_SUFFIXES = (
    "c cc cfg cpp cs css csv go h hpp html ini java js json jsx kt log md php py pyi rb rs rst "
    "sh sql swift toml ts tsx txt vue xml yaml yml"
)
_FILE = re.compile(rf"(?<![\w-])(?:[\w-]++/)?[\w-]++\.(?:{_SUFFIXES.replace(' ', '|')})\b")
_USUAL = re.compile(
    r"(?:\w+/)?__\w+__(?:\.py)?|(?:19|20)\d\d|[1-9]0+|assert[A-Z]\w+"
    r"|(?:README|CONTRIBUTING|CHANGELOG|LICENSE)\.\w+|(?:setup|conftest|main|tests?|utils)\.\w+"
    r"|pyproject\.toml|requirements\.txt|package\.json|tox\.ini|node_modules"
    r"|python[23]|utf_?8|(?:u?int|float|base|sha)\d+|GitHub|JavaScript|TypeScript"
    r"|str_replace|view_range|file_path"  # the words of agents' own tools
)
_CLOSING_TAG = re.compile(r"</(\w{1,40})>\Z")


class Facts:
    """Of one run. Only the facts that one of its actions spells out are followed."""

    def __init__(self, replies: Iterable[Reply], turns: Iterable[Turn]) -> None:
        """`turns` are all that the run's requests held, as recorded."""
        actions = list(replies)
        recorded = set(messages_of(turns))
        speech = [*actions, *(message for message in recorded if isinstance(message, Reply))]
        self.acts_in_text = not any(reply.calls for reply in speech)
        self._spelled = {reply: _spelled_out(self._action(reply)) for reply in actions}
        self._followed = frozenset[str]().union(*self._spelled.values())
        self._used = {fact.removeprefix(USE) for fact in self._followed if fact.startswith(USE)}
        self._real_lines: set[str] = set()
        self._shown = {message: self._read(message, is_recorded=True) for message in recorded}

    def spelled_by(self, reply: Reply | None) -> frozenset[str]:
        return self._spelled.get(reply or Reply(), frozenset())

    def shown_by(self, message: Message) -> frozenset[str]:
        if message not in self._shown:
            self._shown[message] = self._read(message, is_recorded=False)
        return self._shown[message]

    def _action(self, reply: Reply) -> str:
        if self.acts_in_text:
            return text_action(reply.text)
        return "\n".join(unwrapped(call.arguments) for call in reply.calls)

    def _read(self, message: Message, is_recorded: bool) -> frozenset[str]:
        lines = visible_lines(_text_of(message))
        names = _names("\n".join(lines))
        facts = {*_quotes(lines), *(NAME + name for name in names)}
        if used := names & self._used:
            for line in lines:
                if held := used.intersection(words_in(line)):
                    start = line.strip()[:KEPT_OF_A_LINE]
                    if is_recorded:
                        self._real_lines.add(start)
                    # A list of names that a policy wrote does not say how they are used.
                    if isinstance(message, Reply) or start in self._real_lines:
                        facts.update(USE + name for name in held)
        return self._followed & facts


def text_action(text: str) -> str:
    """The tags or the last code fence of a reply. To take too much is safe: an action makes a
    re-read only if the policy took something away."""
    text = text.rstrip()
    if (start := text.find("<function=")) >= 0:
        return text[start:]
    if (tag := _CLOSING_TAG.search(text)) and (start := text.rfind(f"<{tag[1]}>")) >= 0:
        return text[start:]
    end = text.rfind("\n```")
    start = text.rfind("```", 0, max(end, 0))
    return text[start : end + len("\n```")] if start >= 0 else ""


def _spelled_out(action: str) -> frozenset[str]:
    if action.startswith("```"):
        action = action.partition("\n")[2].removesuffix("\n```")
    lines = visible_lines(action)
    writes_code = action.count("\n") + 1 >= MIN_CODE_LINES
    names = (name for name in _names("\n".join(lines)) if not _is_common(name))
    kinds = ((USE if writes_code and name.isidentifier() else NAME) + name for name in names)
    return frozenset([*_quotes(lines), *kinds])


def _text_of(message: Message) -> str:
    if isinstance(message, Entry):
        return unwrapped(message.text)
    arguments = (unwrapped(call.arguments) for call in message.calls)
    return "\n".join([message.signed_reasoning or message.reasoning, message.text, *arguments])


def unwrapped(text: str) -> str:
    """The values in JSON, so that the lines inside its strings are lines again."""
    return text if (value := json_in(text)) is None else text_in(value)


def visible_lines(text: str) -> list[str]:
    """As a terminal shows them, without line numbers or blank lines."""
    rows = TERMINAL_CODE.sub("", text).split("\n")
    overwritten = (row.rstrip("\r").rpartition("\r")[2] for row in rows)
    return list(filter(None, (_NUMBERING.sub("", row).rstrip() for row in overwritten)))


def _quotes(lines: list[str]) -> Iterator[str]:
    """Neighbours count as a pair too, since an edit must match their order and indentation."""
    texts = [*(line.strip() for line in lines), *(f"{a}\n{b}" for a, b in pairwise(lines))]
    return (LINE + text for text in texts if len(text.strip()) >= MIN_QUOTE)


def _names(text: str) -> set[str]:
    words = (word for word in set(words_in(text)) if 1 < len(word) <= MAX_NAME)
    return {*filter(_UNLIKE_PROSE.search, words), *_FILE.findall(text)}


def _is_common(name: str) -> bool:
    """Any model knows it, and so never has to look it up."""
    is_short_number = name.isdigit() and len(name) <= MAX_SHORT_NUMBER
    return is_short_number or hasattr(builtins, name) or bool(_USUAL.fullmatch(name))
