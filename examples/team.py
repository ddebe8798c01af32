"""What both examples share: a team of agents, run once without PACT and once with it."""

import argparse
import os
import re
import sys
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import openai

ANSWER_FORMAT = "End your reply with a line `Answer: ` and the number alone."

# Any of these in `x-pact-skipped` means that peers would hear nothing.
_NO_CHANNEL = {"channel-off", "no-store", "store-down", "text-not-stored", "internal-error"}


class Team:
    """With a channel, the proxy passes each agent's record to its peers. Without one, this class
    passes on everything that each agent produced, its reasoning included."""

    def __init__(self, client: openai.OpenAI, model: str, channel: str | None) -> None:
        self._client, self._model, self._channel = client, model, channel
        self._histories: dict[str, list[Any]] = {}
        self._unread: dict[str, list[str]] = {}
        self.input_tokens = self.output_tokens = 0

    def join(self, agent: str, role: str) -> None:
        self._histories[agent] = [{"role": "system", "content": role}]
        self._unread[agent] = []

    def ask(self, agent: str, prompt: str) -> str:
        history, unread = self._histories[agent], self._unread[agent]
        history.append({"role": "user", "content": "\n\n".join([*unread, prompt])})
        unread.clear()
        message = self._complete(agent, history)
        text, reasoning = message.content or "", getattr(message, "reasoning_content", None) or ""
        own_reasoning = {"reasoning_content": reasoning} if reasoning else {}
        history.append({"role": "assistant", "content": text, **own_reasoning})
        if not self._channel:
            for peer in self._unread.keys() - {agent}:
                self._unread[peer].append(f"From {agent}:\n{reasoning}\n{text}")
        return text

    def _complete(self, agent: str, history: list[Any]) -> Any:
        headers = {"x-pact-policy": "off"}
        if self._channel:
            headers = {
                "x-pact-policy": "pact",
                "x-pact-channel": self._channel,
                "x-pact-agent": agent,
            }
        print(f"{'With' if self._channel else 'Without'} PACT: asking {agent}", file=sys.stderr)
        response = self._client.chat.completions.with_raw_response.create(
            model=self._model, messages=history, extra_headers=headers
        )
        _check(response.headers)
        completion = response.parse()
        if not completion.usage:
            sys.exit("The model's server reports no usage, so there are no tokens to compare.")
        self.input_tokens += completion.usage.prompt_tokens
        self.output_tokens += completion.usage.completion_tokens
        return completion.choices[0].message


def compare(solve: Callable[[Team], str], expected: str, description: str | None) -> None:
    """Runs `solve` both ways, and prints the tokens that the provider reported."""
    parser = argparse.ArgumentParser(
        description=description, epilog="PACT_URL names the proxy, and PACT_KEY its key."
    )
    parser.add_argument("--model", required=True, help="a model that the proxy serves")
    model = parser.parse_args().model
    url = os.environ.get("PACT_URL", "http://127.0.0.1:4000").rstrip("/")
    key = os.environ.get("PACT_KEY") or os.environ.get("LITELLM_MASTER_KEY")
    if not key:
        parser.error("set PACT_KEY to a key of the proxy, or start this under `pact-proxy run`")
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key)
    teams = {
        "without PACT": Team(client, model, channel=None),
        "with PACT": Team(client, model, channel=f"example-{uuid.uuid4().hex}"),
    }
    try:
        answers = {name: _answer_in(solve(team)) for name, team in teams.items()}
    except openai.APIError as error:
        sys.exit(f"{url}: {error.message}")

    print(f"{'Tokens':<14}{'Input':>9}{'Output':>9}{'Total':>9}  Answer (expected {expected})")
    totals = []
    for name, team in teams.items():
        totals.append(team.input_tokens + team.output_tokens)
        counts = f"{team.input_tokens:>9,}{team.output_tokens:>9,}{totals[-1]:>9,}"
        print(f"{name:<14}{counts}  {answers[name]}")
    if totals[0]:
        change = totals[1] / totals[0] - 1
        print(f"PACT used {abs(change):.0%} {'more' if change > 0 else 'fewer'} tokens.")


def _check(headers: Mapping[str, str]) -> None:
    if "x-pact-policy" not in headers:
        sys.exit("This server is not pact-proxy: its answer has no x-pact-policy header.")
    skipped = {reason.strip() for reason in headers.get("x-pact-skipped", "").split(",")}
    if reasons := skipped & _NO_CHANNEL:
        sys.exit(f"The proxy did not share records ({', '.join(reasons)}). See docs/api.md.")


def _answer_in(reply: str) -> str:
    numbers = re.findall(r"Answer\W*?(-?\d(?:[\d,.]*\d)?)", reply, re.IGNORECASE)
    return numbers[-1] if numbers else "none given"
