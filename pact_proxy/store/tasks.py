"""What a run was asked to do, picked out of the notes and templates that agents put around it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pact_proxy.core.turns import Entry, Turn, fingerprint
from pact_proxy.store.schema import Task

MAX_TITLE = 200  # characters
MAX_SEARCHED = 8000
_MAX_READ = 200_000
_MIN_REMINDER = 100

_OPENING_TAG = re.compile(r"^[ \t]{0,8}<([A-Za-z][\w-]{0,40})(?: [^<>\n]{0,200})?>", re.MULTILINE)
_TASK_TAG = re.compile(r"task|issue|\w*_description|user_(query|request|message|input)")
# What agents tell the model of the day, the folder and the rules. It differs between reruns.
_CONTEXT_TAG = re.compile(r"\w*(reminder|context|details|extra_info)|system-reminder|env\w*")
_HARNESS_NOTE = re.compile(r"\[SYSTEM\]|# AGENTS\.md instructions")
# What stands before and after the task: in OpenHands' text mode, and in mini-swe-agent.
_FRAMES = (
    ("-- NEW TASK DESCRIPTION ---------------------", "--------------------- END OF NEW TASK"),
    ("Please solve this issue:", "\n\nYou can execute bash commands"),
)
_CODEX_SUBAGENT = re.compile(r"Message Type: NEW_TASK\nTask name: (.*)\n(?:.*\n){0,9}?Payload:")
# aider shows files and reports edits in exchanges that it makes up, each answered with "Ok…".
_NEW_CODE_BASE = "I switched to a new code base."  # it ends the examples
_STAGED = (
    _NEW_CODE_BASE,
    "I have *added these files to the chat*",
    "I am not sharing any files",
    "I am not sharing the full contents",
    "I am working with you on code in a git repository.",
    "Here are summaries of some files",
    "Here are some READ ONLY files",
    "Don't try and edit any existing code",
    "I committed the changes with git hash",
    "I updated the files.",
    "I edited the files myself.",
    "I didn't see any properly formatted edits",
    "Image file: ",
)


def task_in(turns: list[Turn]) -> Task:
    """Agents send their own context first, so the last words of the opening are the person's."""
    texts = _subagents_task(turns) or next(filter(None, map(_users_texts, unstaged(turns))), [])
    parts = [part for text in texts for part in _parts(text)]
    tagged = [text for tag, text in parts if _TASK_TAG.fullmatch(tag)]
    own = (_unframed(each) for each in texts if not _HARNESS_NOTE.match(each))
    bare = [" ".join(text for tag, text in _parts(each) if not tag) for each in own]
    candidates = [*reversed(tagged), *reversed(bare)]
    words = [_on_one_line(text) for text in candidates if text.strip()]
    words = words or [_on_one_line(text) for text in reversed(texts)]
    return Task(words[0][:MAX_TITLE], " ".join(words)[:MAX_SEARCHED]) if words else Task()


def task_fingerprint(opening: Turn) -> str:
    """The same for reruns of a task, whatever their session, key or system prompt."""
    parts = (part for text in _users_texts(opening) for part in _parts(text))
    words = (text.strip() for tag, text in parts if not _CONTEXT_TAG.fullmatch(tag))
    return fingerprint(*filter(None, words))


def unstaged(turns: list[Turn]) -> list[Turn]:
    """Without the exchanges that the agent made up, which move about in its history. What is left
    opens with the system prompt and the person's first message, and has the model's own replies."""
    staged = {at for at, pair in enumerate(pairwise(turns), 1) if _is_staged(*pair)}
    if not staged:
        return turns
    examples = [at for at in staged if _users_texts(turns[at - 1])[0].startswith(_NEW_CODE_BASE)]
    start = min(examples, default=0)
    while start + 1 in staged:
        start += 1
    system = tuple(entry for entry in turns[0].entries if entry.kind == "system")
    said = _without_reminder("".join(_users_texts(turns[start])[:1]), system)
    later = (turn for at, turn in enumerate(turns) if at > start and at not in staged)
    return [Turn(None, (*system, Entry("user", said))), *later]


def _is_staged(before: Turn, turn: Turn) -> bool:
    is_assent = turn.reply and turn.reply.text.startswith("Ok") and not turn.reply.calls
    return bool(is_assent) and "".join(_users_texts(before)[:1]).startswith(_STAGED)


def _without_reminder(text: str, system: tuple[Entry, ...]) -> str:
    """The newest message may end with the same rules as the system prompt."""
    text, prompt = text.strip(), system[-1].text.strip() if system else ""
    gaps = (gap.start() for gap in re.finditer("\n\n", text[:-_MIN_REMINDER]))
    rules = (
        at for at in gaps if len(text) - at < len(prompt) and prompt.endswith(text[at:].strip())
    )
    return text[: next(rules, None)].strip()


def _subagents_task(turns: list[Turn]) -> list[str]:
    """It may follow a copy of the parent's history, and may be encrypted."""
    for turn in turns:
        for entry, after in pairwise((*turn.entries, Entry("other"))):
            if entry.kind == "user" and (header := _CODEX_SUBAGENT.match(entry.text)):
                task = entry.text[header.end() :] + after.text * (after.kind == "other")
                return [task[:_MAX_READ].strip() or f"Subagent {header[1]}"]
    return []


def _unframed(text: str) -> str:
    for before, after in _FRAMES:
        task, found, _ = text.partition(before)[2].partition(after)
        if found:
            return task
    return text


def _users_texts(turn: Turn) -> list[str]:
    texts = [entry.text for entry in turn.entries if entry.kind == "user" and entry.text]
    return [text[:_MAX_READ] for text in texts[-20:]]


def _parts(text: str) -> Iterator[tuple[str, str]]:
    """Each element that opens a line, with its tag, and the text between them with none."""
    at = 0
    while (tag := _OPENING_TAG.search(text, at)) and (
        end := text.find(f"</{tag[1]}>", tag.end())
    ) >= 0:
        yield "", text[at : tag.start()]
        yield tag[1].lower(), text[tag.end() : end]
        at = end + len(f"</{tag[1]}>")
    yield "", text[at:]


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
