"""Turns as a Chat Completions body, whatever dialect they came in. Images are left out."""

import json

from pact_proxy.core.turns import Speech, Turn
from pact_proxy.dialects.base import Json


def chat_body(model: str, turns: list[Turn], tools: str) -> Json:
    messages: list[Json] = []
    for turn in turns:
        if turn.speech:
            messages.append(_assistant(turn.speech))
        for kind, text, call_id, _ in turn.entries:
            if kind == "result":
                messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
            elif kind != "other":
                messages.append({"role": kind, "content": text})
    return {"model": model, "messages": messages, **({"tools": json.loads(tools)} if tools else {})}


def _assistant(speech: Speech) -> Json:
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in speech.calls
    ]
    signed = speech.signed_reasoning
    optional = {
        "tool_calls": calls,
        "reasoning_content": speech.reasoning,
        "thinking_blocks": signed is not None and [{"type": "thinking", "thinking": signed}],
    }
    return {"role": "assistant", "content": speech.text} | {k: v for k, v in optional.items() if v}
