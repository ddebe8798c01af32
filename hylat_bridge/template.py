"""Lays out hybrid messages with the backbone's chat template, as vLLM does."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import TemplateError
from torch import Tensor

from hylat_bridge.errors import InputError
from hylat_bridge.prompt import Prompt

PART_SEPARATOR = "\n"

# For base models, which come without a template.
PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message['role'] + ':\n' + message['content'] + eos_token + '\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ 'assistant:\n' }}{% endif %}"
)

Part = str | Tensor | Prompt


@dataclass(frozen=True)
class Message:
    role: str
    parts: Sequence[Part]
    fields: Mapping[str, Any] = field(default_factory=dict)


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        if tokenizer.chat_template is None:
            tokenizer.chat_template = PLAIN_TEMPLATE
        # Random, so that no message can spell a slot.
        self._mark = secrets.token_hex(8)
        self._slot = re.compile(rf"{self._mark}:(\d+);")
        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        self.takes_tools = "tool_calls" in str(tokenizer.chat_template)
        self.end_of_turn = self._find_end_of_turn()

    def text(self, text: str, learned: bool = False) -> Prompt:
        """Plain text: the name of a control token in it is spelled out."""
        ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return Prompt.of_tokens(ids, learned)

    def reply(self, text: str) -> Prompt:
        """Text that training has to produce, and the end of its turn."""
        return self.text(text, learned=True) + Prompt.of_tokens([self.end_of_turn], learned=True)

    def render(self, messages: Sequence[Message], tools: list[Any] | None = None) -> Prompt:
        """The conversation, up to where the next assistant message starts."""
        slots: list[Prompt] = []

        def slot(content: Prompt) -> str:
            slots.append(content)
            return f"{self._mark}:{len(slots) - 1};"

        def spell(part: Part) -> str:
            if isinstance(part, str):
                return self._control.sub(lambda match: slot(self.text(match[0])), part)
            return slot(part if isinstance(part, Prompt) else Prompt.of_latents(part))

        def inert(value: Any) -> Any:
            """Calls and tools are the client's text too."""
            if isinstance(value, Mapping):
                return {inert(key): inert(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(inert, value))
            return spell(value) if isinstance(value, str) else value

        conversation = [
            {**inert(m.fields), "role": m.role, "content": PART_SEPARATOR.join(map(spell, m.parts))}
            for m in messages
        ]
        pieces = self._slot.split(
            self._apply(conversation, inert(tools), add_generation_prompt=True)
        )
        prompt = self._markup(pieces[0])
        for number, markup in zip(pieces[1::2], pieces[2::2], strict=True):
            content, after = slots[int(number)], self._markup(markup)
            if any(content.learned) and after.ids[:1] == (self.end_of_turn,):
                after = Prompt(after.ids, (True, *after.learned[1:]))
            prompt += content + after
        return prompt

    def _markup(self, text: str) -> Prompt:
        return Prompt.of_tokens(self.tokenizer.encode(text, add_special_tokens=False))

    def _apply(
        self, conversation: list[dict[str, Any]], tools: list[Any] | None, **options: bool
    ) -> str:
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    conversation, tools=tools, tokenize=False, **options
                )
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"the model's chat template refuses the messages: {error}") from error

    def _find_end_of_turn(self) -> int:
        exchange = [{"role": "user", "content": "?"}, {"role": "assistant", "content": self._mark}]
        closing = self._markup(self._apply(exchange, None).partition(self._mark)[2].strip())
        return int(closing.ids[0] if closing else self.tokenizer.eos_token_id)
