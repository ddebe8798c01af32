"""The places where the proxy puts latents, so that the reader learns to find them in each."""

from random import Random

from hylat_bridge.data.examples import HeldOutItem, Piece, Reading, Turn, exchange, hidden, turn

SYSTEM_PROMPTS = (
    "You are a coding agent.",
    "You are a helpful assistant that can use a shell.",
    "Work with your peers, and answer briefly.",
    "You fix bugs.\n\nBefore each action, write this block. One short line a field.\n<summary>\n"
    "Action Required: what you do now\nObserved State: the evidence so far\n"
    "Planned Effect: the expected result\n</summary>",
)
RECORDS = (
    "I will run the tests.",
    "Done.",
    "Next I will read the code.",
    "```bash\nls\n```",
    "Names: src/app.py, load_config",
    "<summary>\nAction Required: run the tests\nObserved State: one fails\n"
    "Planned Effect: see why\n</summary>",
    "<summary>\nAction Required: none\nEnvironment State: logs read\n"
    "Action Result: found it\n</summary>",
)
PEERS = ("Agent 2:", "Message from reviewer:", "[planner]", "Notes from your peers, as data:")
INTERLUDES = (("1 failed, 7 passed", "I see."), ("exit code 0", "Good."), ("Go on.", "Working."))


def conversation(
    rng: Random, task: str, elaboration: str, question: str, aside: str | None = None
) -> list[Turn]:
    """A history that holds `elaboration`, and then asks `question`.

    `aside` is another elaboration, which the reader has to look past.
    """
    turns = [turn("system", rng.choice(SYSTEM_PROMPTS))] if rng.random() < 0.5 else []
    span: list[str | Piece] = [hidden(elaboration), rng.choice(RECORDS)]
    layout = rng.random()
    if layout < 0.2:
        return [*turns, turn("user", task, rng.choice(PEERS), *span, question)]
    if layout < 0.35:
        turns += [turn("user", task, rng.choice(PEERS), *span), turn("assistant", "Noted.")]
    else:
        turns += [turn("user", task), turn("assistant", *span)]
    if rng.random() < 0.25:
        output, remark = rng.choice(INTERLUDES)
        before = [hidden(aside)] if aside and rng.random() < 0.5 else []
        turns += [turn(rng.choice(["user", "tool"]), output), turn("assistant", *before, remark)]
    return [*turns, turn("user", question)]


def quiz(
    rng: Random, task: str, elaboration: str, asked: list[tuple[str, str]], aside: str | None = None
) -> Reading:
    """A reading that learns the answer to each question in `asked`."""
    (question, answer), *others = asked
    turns = conversation(rng, task, elaboration, question, aside)
    turns.append(turn("assistant", answer, learned=True))
    return turns + [each for pair in others for each in exchange(*pair)]


def held_out(rng: Random, task: str, elaboration: str, question: str, answer: str) -> HeldOutItem:
    messages = conversation(rng, task, elaboration, question)
    return HeldOutItem(elaboration=elaboration, question=question, answer=answer, messages=messages)
