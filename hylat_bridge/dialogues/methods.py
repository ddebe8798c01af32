"""The paper's two ways to a dialogue of two agents over two rounds. No model is told the answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

from openai.types.chat import ChatCompletionMessageParam

from hylat_bridge.data.examples import Dialogue, Move
from hylat_bridge.data.qa import Item
from hylat_bridge.dialogues.teacher import DroppedError, Teacher
from hylat_bridge.evaluation.scoring import is_right
from hylat_bridge.protocol import ANSWER, RECONSIDER, view
from hylat_bridge.template import PART_SEPARATOR

AGENTS = range(2)
SOLVE = (
    "Reason in a few plain sentences. If earlier messages hold a mistake, correct it. End with "
    f'one line of the form "{ANSWER} ...", holding only a bare number, a few words, or one of the '
    "choices exactly as it is written."
)
SPLIT = (
    "Split the user's question into two simpler questions whose answers together settle it. Each "
    "goes to someone who sees nothing else, so it must state every fact that it needs. Do not "
    'answer them. Write two lines, starting with "1." and "2.". If it cannot be split, write NONE.'
)
# Models dress the marker in Markdown, and some call it the final answer.
MARKER = re.compile(r"(?:#{1,6} )?[*_]{0,6}\b(?:the )?(?:final )?answer[*_]{0,6}:", re.IGNORECASE)
NUMBERED = re.compile(r"^[ *]*([12])[.)]\**[ \t]+(\S.*)", re.MULTILINE)


async def refinement(item: Item, weak: Teacher, strong: Teacher) -> Dialogue:
    """The weak model answers for each agent, and the strong one corrects."""
    opening = [await _speak(weak, agent, item.posed) for agent in AGENTS]
    return [opening, await _conclude(strong, item, opening, RECONSIDER)]


async def decomposition(item: Item, strong: Teacher) -> Dialogue:
    """Each agent answers one sub-question, and only then learns the whole question."""
    parts = await strong.ask(
        [{"role": "system", "content": SPLIT}, {"role": "user", "content": item.posed}], _read_parts
    )
    if not parts:
        raise DroppedError("cannot be split")
    opening = [await _speak(strong, agent, parts[agent]) for agent in AGENTS]
    return [opening, await _conclude(strong, item, opening, item.posed)]


async def _conclude(strong: Teacher, item: Item, opening: list[Move], told: str) -> list[Move]:
    moves = []
    for agent in AGENTS:
        move = await _speak(strong, agent, told, opening)
        if not is_right(_bare(move.answer), _bare(item.answer)):
            raise DroppedError("ended wrong")
        moves.append(replace(move, answer=item.answer))
    return moves


async def _speak(teacher: Teacher, agent: int, told: str, opening: Sequence[Move] = ()) -> Move:
    """The teacher sees what the agent will see in training."""
    inputs = [opening[agent].input, told] if opening else [told]
    spoken = [[[m.elaboration, f"{ANSWER} {m.answer}"] for m in opening]] if opening else []
    messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": SOLVE}]
    for message in view(agent, inputs, spoken):
        text = PART_SEPARATOR.join(map(str, message.parts))
        if message.role == "user":
            messages.append({"role": "user", "content": text})
        else:
            messages.append({"role": "assistant", "content": text})
    return Move(told, *await teacher.ask(messages, _read_speech))


def _read_speech(reply: str) -> tuple[str, str] | None:
    *before, rest = MARKER.split(reply)
    elaboration = ANSWER.join(before).strip()
    answer = rest.lstrip("*_").strip().partition("\n")[0].strip("*` \t\r")
    return (elaboration, answer) if elaboration and answer else None


def _read_parts(reply: str) -> list[str] | None:
    if reply.strip("*.\r\n ").upper() == "NONE":
        return []
    found = NUMBERED.findall(reply)
    parts = [text.strip("* \t\r") for _, text in found]
    return parts if [number for number, _ in found] == ["1", "2"] and all(parts) else None


def _bare(answer: str) -> str:
    return answer.strip("\"'$. ")
