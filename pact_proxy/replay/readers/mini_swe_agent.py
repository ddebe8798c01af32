"""mini-swe-agent's `.traj.json` files."""

from collections.abc import Iterator

from pact_proxy.dialects.base import Json
from pact_proxy.replay.recorded import Recorded, dig, transcript

FORMAT = "a mini-swe-agent trajectory"


def accepts(record: Json) -> bool:
    return str(record.get("trajectory_format")).startswith("mini-swe-agent")


def read(record: Json) -> Iterator[Recorded]:
    history: list[Json] = []
    for message in record["messages"]:
        if message.get("object") == "response":  # on the Responses API it keeps whole responses
            history += message["output"]
        elif message.get("role") != "exit":
            history.append(message)
    yield transcript({"messages": history}, dig(record, "info", "config", "model", "model_name"))
