"""Turns tokens into text as they come, and ends it at a stop string."""

from typing import Any

from tokenizers.decoders import DecodeStream


class TextStream:
    def __init__(self, tokenizer: Any, stop: tuple[str, ...]) -> None:
        self.stopped = False
        self._tokenizer = tokenizer.backend_tokenizer
        self._decoder = DecodeStream(skip_special_tokens=True)
        self._stop = [text for text in stop if text]
        self._held = ""

    def push(self, token: int) -> str:
        """The text that is now certain. What may be the start of a stop string is held back."""
        text = self._held + (self._decoder.step(self._tokenizer, token) or "")
        if found := [text.index(stop) for stop in self._stop if stop in text]:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        certain = next(
            (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self._stop)),
            len(text),
        )
        self._held = text[certain:]
        return text[:certain]

    def flush(self) -> str:
        text, self._held = self._held, ""
        return text
