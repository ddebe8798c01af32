"""A hosted model, asked until its reply can be read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import openai
from openai.types.chat import ChatCompletionMessageParam
from pydantic import BaseModel, Field, ValidationError

from hylat_bridge.errors import InputError

ATTEMPTS = 3  # at a reply in the format
REFUSALS = (400, 413, 422)  # may be about one question: too long, or filtered
PROBE: list[ChatCompletionMessageParam] = [{"role": "user", "content": "Say OK."}]

Read = TypeVar("Read")


class DroppedError(Exception):
    """This question gives no dialogue, but the next one may."""


class _RefusedError(InputError):
    pass


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    """The little that we need of a reply. The client does not check what a server sends."""

    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class Teacher:
    client: openai.AsyncOpenAI  # it waits out 429s, 5xx and lost connections
    model: str
    max_tokens: int

    async def check(self) -> None:
        """A mistyped URL would otherwise be tried for a minute. Any status will do."""
        try:
            with suppress(openai.APIStatusError):
                await self.client.with_options(max_retries=0).models.with_raw_response.list()
        except openai.APIConnectionError as error:
            raise InputError(f"cannot reach {self.client.base_url} ({error.__cause__})") from error

    async def ask(
        self, messages: list[ChatCompletionMessageParam], read: Callable[[str], Read | None]
    ) -> Read:
        """What `read` makes of the reply. It gives None for one that is not in the format."""
        for _ in range(ATTEMPTS):
            try:
                choice = await self._complete(messages)
            except _RefusedError as error:
                # A spent budget is a 400 too, and must stop the build, not drop all that is left.
                await self._complete(PROBE)
                raise DroppedError(f"refused by {self.model}") from error
            is_cut = choice.finish_reason == "length"
            text = (choice.message.content or "").rpartition("</think>")[2]
            if not is_cut and (found := read(text)) is not None:
                return found
        fault = "ran past --max-tokens" if is_cut else "did not keep to the format"
        raise DroppedError(f"{self.model} {fault}")

    async def _complete(self, messages: list[ChatCompletionMessageParam]) -> _Choice:
        try:
            reply = await self.client.chat.completions.with_raw_response.create(
                model=self.model, messages=messages, max_completion_tokens=self.max_tokens
            )
            return _Completion.model_validate_json(reply.content).choices[0]
        except ValidationError as error:
            raise _RefusedError(self._explain("the reply is not a chat completion")) from error
        except openai.APIError as error:
            is_refusal = isinstance(error, openai.APIStatusError) and error.status_code in REFUSALS
            kind = _RefusedError if is_refusal else InputError
            raise kind(self._explain(error.message)) from error

    def _explain(self, cause: str) -> str:
        cause = " ".join(cause.split())[:300].rstrip(".")
        return f"{self.model}: {cause}. Finished dialogues are saved, and the same --out goes on."
