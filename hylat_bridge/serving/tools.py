"""Tool calls in the `<tool_call>` form that Hermes, Qwen, Granite and SmolLM models write."""

import json
import re
import secrets
from typing import Any

from pydantic import BaseModel, Json, ValidationError

OPENING = "<tool_call>"
# An unclosed one matches too, or each would start another search to the end.
BLOCK = re.compile(r"<tool_call>(.*?)(</tool_call>|\Z)", re.DOTALL)


class _Call(BaseModel):
    name: str
    arguments: dict[str, Any] | Json[dict[str, Any]] = {}  # Granite may write them as a string


def offer(tools: list[dict[str, Any]]) -> str:
    """For chat templates that would drop the tools."""
    listed = "\n".join(json.dumps(tool.get("function", tool)) for tool in tools)
    return f"You can call these tools:\n{listed}\nTo call one, write {spell('NAME', {})}"


def spell(name: str, arguments: Any) -> str:
    return f"{OPENING}{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


class CallSplitter:
    """Lets a reply's text through up to its first tool call, and parses the rest at the end."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._held = ""

    def push(self, text: str) -> str:
        if not self._enabled:
            return text
        text = self._held + text
        starts = (i for i in range(len(text)) if OPENING.startswith(text[i : i + len(OPENING)]))
        certain = next(starts, len(text))
        self._held = text[certain:]
        return text[:certain]

    def finish(self, id_suffix: str) -> tuple[str, list[dict[str, Any]]]:
        """The text that is left, which includes any malformed call, and the calls."""
        calls: list[dict[str, Any]] = []

        def take(block: re.Match[str]) -> str:
            if not block[2]:
                return block[0]
            try:
                call = _Call.model_validate_json(block[1])
            except ValidationError:
                return block[0]
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            call_id = f"call_{secrets.token_hex(8)}{'' if calls else id_suffix}"
            calls.append({"id": call_id, "type": "function", "function": function})
            return ""

        rest = BLOCK.sub(take, self._held)
        return rest.strip() if calls else rest, calls
