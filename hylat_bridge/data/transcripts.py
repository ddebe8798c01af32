"""Reads agents' logs into plain (role, reasoning, text) entries."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hylat_bridge.data.files import read_json
from hylat_bridge.errors import InputError


@dataclass
class Entry:
    role: str
    reasoning: str = ""
    text: str = ""
    calls: str = ""


def read_transcripts(path: Path) -> list[list[Entry]]:
    """Chat Completions conversations, one to a file or line; or a Claude Code or Codex session."""
    conversations, session = [], []
    for _, value in read_json(path):
        if isinstance(value, dict):
            # Claude Code wraps each message in `message`, and Codex in `payload`.
            session.append(value.get("message") or value.get("payload") or value)
            value = value.get("messages") or value.get("history")
        if isinstance(value, list):
            conversations.append(value)
    transcripts = [t for messages in conversations or [session] if (t := _entries(messages))]
    if not transcripts:
        raise InputError(f"{path} holds no chat messages")
    return transcripts


def _entries(messages: list[Any]) -> list[Entry]:
    """Neighbours on the same side are merged, so assistant and user entries alternate."""
    entries: list[Entry] = []
    for entry in filter(None, map(_entry, messages)):
        if entries and entries[-1].role == entry.role:
            last = entries[-1]
            last.reasoning = _join([last.reasoning, entry.reasoning])
            last.text = _join([last.text, entry.text])
            last.calls = _join([last.calls, entry.calls])
        else:
            entries.append(entry)
    return entries


def _entry(message: Any) -> Entry | None:
    match message:
        case {"role": "assistant"}:
            content = message.get("content")
            calls = _blocks(message.get("tool_calls"), "function") + _blocks(content, "input")
            reasoning = _text(message.get("reasoning_content")) or _text(content, "thinking")
            return Entry("assistant", reasoning, _text(content), _join(map(json.dumps, calls)))
        case {"role": "user" | "tool", "content": content}:
            results = [_text(result) for result in _blocks(content, "content")]
            return Entry("user", text=_join([_text(content), *results]))
        case {"type": "reasoning", "summary": summary}:
            return Entry("assistant", reasoning=_text(summary))
        case {"type": "function_call", "arguments": str(arguments)}:
            return Entry("assistant", calls=arguments)
        case {"type": "function_call_output", "output": output}:
            return Entry("user", text=_text(output))
    return None


def _blocks(content: Any, key: str) -> list[Any]:
    blocks = content if isinstance(content, list) else []
    return [block[key] for block in blocks if isinstance(block, dict) and key in block]


def _text(content: Any, key: str = "text") -> str:
    if isinstance(content, str):
        return content if key == "text" else ""
    return _join(text for text in _blocks(content, key) if isinstance(text, str))


def _join(texts: Any) -> str:
    return "\n".join(filter(None, texts))
