"""LiteLLM's standard logging payload, as its S3, GCS, HTTP and console loggers write it."""

from collections.abc import Iterator

from pact_proxy.dialects.base import Json, string
from pact_proxy.replay.recorded import Recorded, Refused, decoded, reply_of, request_of, time_of

FORMAT = "a LiteLLM request log"
_CALL_TYPES = ("completion", "acompletion", "anthropic_messages", "responses", "aresponses")
_REDACTED = "redacted-by-litellm"


def accepts(record: Json) -> bool:
    return "call_type" in record and "messages" in record


def read(record: Json) -> Iterator[Recorded]:
    if is_billed_conversation(record):
        messages = record["messages"]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        parameters = decoded(record.get("model_parameters")) or {}
        yield recorded_of(record, {**parameters, "messages": messages})


def is_billed_conversation(record: Json) -> bool:
    answered = record.get("status") != "failure" and str(record.get("cache_hit")) != "True"
    return answered and record.get("call_type") in _CALL_TYPES


def recorded_of(record: Json, body: Json) -> Recorded:
    request = request_of(body)
    if any(entry.text == _REDACTED for entry in request.turns[0].entries):
        raise Refused("LiteLLM redacted the messages, because turn_off_message_logging is set")
    model = string(record.get("model") or body.get("model"))
    return Recorded(
        request, model, reply_of(record.get("response")), time_of(record.get("startTime"))
    )
