"""The least that an agent does, in each dialect: send the history, keep the reply, answer calls."""

import json
from collections.abc import Iterator
from typing import Any

import httpx

from tests.support.provider.exchange import Json

SYSTEM = "You are a coding agent. Act through the bash tool."
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
DIALECTS = tuple(PATHS)

_SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
_BASH = {"name": "bash", "description": "Runs a shell command."}


class Conversation:
    """`fields` join every request's body."""

    def __init__(
        self, http: httpx.Client, dialect: str, model: str, task: str, **fields: Any
    ) -> None:
        self.http, self.dialect, self.path = http, dialect, PATHS[dialect]
        self.fields = {"model": model, **fields}
        self.history: list[Json] = [{"role": "user", "content": task}]
        self.open_calls: list[str] = []

    def body(self) -> Json:
        if self.dialect == "chat":
            tool: Json = {"type": "function", "function": {**_BASH, "parameters": _SCHEMA}}
            rest: Json = {"messages": [{"role": "system", "content": SYSTEM}, *self.history]}
        elif self.dialect == "messages":
            tool = {**_BASH, "input_schema": _SCHEMA}
            rest = {"system": SYSTEM, "messages": self.history, "max_tokens": 2048}
        else:
            tool = {"type": "function", **_BASH, "parameters": _SCHEMA}
            rest = {"instructions": SYSTEM, "input": self.history, "store": False}
        return {**rest, "tools": [tool], **self.fields}

    def ask(self, policy: str | None = None, headers: Json | None = None) -> httpx.Response:
        """Sends the history, not streamed, and appends the reply to it."""
        chosen = {"x-pact-policy": policy} if policy else {}
        response = self.http.post(self.path, json=self.body(), headers=chosen | (headers or {}))
        assert response.status_code == 200, response.text
        answer = response.json()
        if self.dialect == "chat":
            message = answer["choices"][0]["message"]
            self.history.append(message)
            self.open_calls = [call["id"] for call in message.get("tool_calls") or []]
        elif self.dialect == "messages":
            self.history.append({"role": "assistant", "content": answer["content"]})
            self.open_calls = [b["id"] for b in answer["content"] if b["type"] == "tool_use"]
        else:
            items = [{k: v for k, v in i.items() if v is not None} for i in answer["output"]]
            self.history += items
            self.open_calls = [i["call_id"] for i in items if i["type"] == "function_call"]
        return response

    def answer(self, output: str) -> None:
        """Gives `output` to every open call or, with none, as the user's next message."""
        ids, self.open_calls = self.open_calls, []
        if not ids:
            self.history.append({"role": "user", "content": output})
        elif self.dialect == "chat":
            self.history += [{"role": "tool", "tool_call_id": i, "content": output} for i in ids]
        elif self.dialect == "messages":
            results = [{"type": "tool_result", "tool_use_id": i, "content": output} for i in ids]
            self.history.append({"role": "user", "content": results})
        else:
            kind = "function_call_output"
            self.history += [{"type": kind, "call_id": i, "output": output} for i in ids]


def stream_events(response: httpx.Response) -> Iterator[Json]:
    """The JSON of each server-sent event, as it arrives."""
    for line in response.iter_lines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))
