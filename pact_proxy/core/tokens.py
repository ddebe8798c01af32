"""Token counts. They use OpenAI's o200k vocabulary, so for other models they are estimates."""

from pact_proxy.core.turns import Speech
from pact_proxy.core.vocabulary import vocabulary

MESSAGE_OVERHEAD = 4
_CHUNK = 4096  # byte-pair encoding is slower than linear on one endless word


def count(text: str) -> int:
    count_chunk = vocabulary().count
    return sum(count_chunk(text[at : at + _CHUNK]) for at in range(0, len(text), _CHUNK))


def count_fixed(speech: Speech) -> int:
    """The part of a speech that no rewrite touches."""
    calls = sum(count(call.arguments) for call in speech.calls)
    return MESSAGE_OVERHEAD + calls + count(speech.signed_reasoning or "")


def count_reasoning(speech: Speech) -> int:
    # Beside signed reasoning, the plain field is a copy that the provider never sees.
    return 0 if speech.signed_reasoning is not None else count(speech.reasoning)
