"""Codex's rollout files, whose `response_item` rows are the history in the Responses dialect."""

from collections.abc import Iterator

from pact_proxy.dialects.base import Json
from pact_proxy.replay.recorded import Recorded, dig, request_of, transcript

FORMAT = "a Codex rollout"
CAVEAT = (
    "Codex does not log its tools, and encrypts its reasoning. Real requests are larger, "
    "so the share saved is smaller."
)


def accepts(record: Json) -> bool:
    kinds = ("session_meta", "turn_context", "response_item", "compacted")
    return record.get("type") in kinds and "payload" in record


def read(rows: list[Json]) -> Iterator[Recorded]:
    instructions = model = None
    histories: list[tuple[list[Json], int]] = [([], 0)]
    for row in rows:
        kind, payload = row["type"], row["payload"]
        if kind == "session_meta":
            instructions = dig(payload, "base_instructions", "text")
        elif kind == "turn_context":
            model = payload.get("model") or model
        elif kind == "compacted":
            summary = {"role": "user", "content": payload.get("message")}
            items = list(payload.get("replacement_history") or [summary])
            histories.append((items, len(request_of({"input": items}).turns) - 1))
        elif payload.get("type") != "ghost_snapshot":  # Codex's undo marker, never sent
            histories[-1][0].append(payload)
    for items, inherited in histories:
        recorded = transcript({"instructions": instructions, "input": items}, model, CAVEAT)
        if len(recorded.request.turns) > inherited + 1:
            yield recorded._replace(inherited=inherited)
