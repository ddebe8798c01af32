"""Short, stable names for content. They are part of the stored format."""

import hashlib

from pact_proxy.core.hashing import hex_digest
from pact_proxy.core.turns import Speech, Turn


def fingerprint(*parts: str) -> str:
    framed = "".join([f"{len(part)}:{part}" for part in parts])
    return hex_digest(hashlib.sha256(), framed)[:24]


def speech_fingerprint(speech: Speech) -> str:
    """Leaves out reasoning, which some agents send back only for a while."""
    return fingerprint(speech.text, *(field for call in speech.calls for field in call))


def turn_fingerprint(turn: Turn) -> str:
    parts = []
    if speech := turn.speech:
        parts = [speech_fingerprint(speech), speech.reasoning, speech.signed_reasoning or ""]
    for entry in turn.entries:
        parts += entry.kind, entry.text, entry.call_id
    return fingerprint(*parts)
