"""What both examples share: a team of agents, run without PACT, with it, and with latents."""

import argparse
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import openai

ANSWER_FORMAT = "End your reply with a line `Answer: ` and the number alone."

# Any of these in `x-pact-skipped` means that peers would hear nothing.
_NO_CHANNEL = {"channel-off", "no-store", "store-down", "text-not-stored", "internal-error"}
_NO_LATENTS = ("latents-", "hylat-")


class Team:
    """With a channel, the proxy passes each agent's record to its peers. Without one, this class
    passes on everything that each agent produced, its reasoning included."""

    def __init__(self, name: str, client: openai.OpenAI, policy: str, **fields: Any) -> None:
        self.name, self._client, self._policy, self._fields = name, client, policy, fields
        self._channel = None if policy == "off" else f"example-{uuid.uuid4().hex}"
        self._histories: dict[str, list[Any]] = {}
        self._unread: dict[str, list[str]] = {}
        self.input_tokens = self.output_tokens = 0
        self.seconds = 0.0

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
        headers = {"x-pact-policy": self._policy}
        if self._channel:
            headers |= {"x-pact-channel": self._channel, "x-pact-agent": agent}
        print(f"{self.name}: asking {agent}", file=sys.stderr)
        started = time.perf_counter()
        response = self._client.chat.completions.with_raw_response.create(
            messages=history, extra_headers=headers, **self._fields
        )
        self.seconds += time.perf_counter() - started
        _check(response.headers)
        completion = response.parse()
        if not completion.usage:
            sys.exit("The model's server reports no usage, so there are no tokens to compare.")
        self.input_tokens += completion.usage.prompt_tokens
        self.output_tokens += completion.usage.completion_tokens
        return completion.choices[0].message


def compare(solve: Callable[[Team], str], expected: str, description: str | None) -> None:
    """Runs `solve` each way, and prints the tokens that the provider reported."""
    parser = argparse.ArgumentParser(
        description=description, epilog="PACT_URL names the proxy, and PACT_KEY its key."
    )
    parser.add_argument("--model", required=True, help="a model that the proxy serves")
    parser.add_argument("--latents", metavar="POLICY", help="also run under this custom policy")
    parser.add_argument("--max-tokens", type=int, help="for each reply")
    parser.add_argument("--temperature", type=float)
    fields = {name: given for name, given in vars(parser.parse_args()).items() if given is not None}
    policies = {"without PACT": "off", "with PACT": "pact"}
    if latents := fields.pop("latents", None):
        policies["with latents"] = latents
    url = os.environ.get("PACT_URL", "http://127.0.0.1:4000").rstrip("/")
    key = os.environ.get("PACT_KEY") or os.environ.get("LITELLM_MASTER_KEY")
    if not key:
        parser.error("set PACT_KEY to a key of the proxy, or start this under `pact-proxy run`")
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key)
    teams = [Team(name, client, policy, **fields) for name, policy in policies.items()]
    try:
        answers = [_answer_in(solve(team)) for team in teams]
    except openai.APIError as error:
        sys.exit(f"{url}: {error.message}")

    columns = "".join(f"{name:>9}" for name in ("Input", "Output", "Total", "Seconds"))
    print(f"{'Tokens':<14}{columns}  Answer (expected {expected})")
    totals = [team.input_tokens + team.output_tokens for team in teams]
    for team, total, answer in zip(teams, totals, answers, strict=True):
        counts = f"{team.input_tokens:>9,}{team.output_tokens:>9,}{total:>9,}"
        print(f"{team.name:<14}{counts}{team.seconds:>9.1f}  {answer}")
    for name, total in zip(("PACT", "Latents"), totals[1:] if totals[0] else (), strict=False):
        change = total / totals[0] - 1
        print(f"{name} used {abs(change):.0%} {'more' if change > 0 else 'fewer'} tokens.")


def _check(headers: Mapping[str, str]) -> None:
    if "x-pact-policy" not in headers:
        sys.exit("This server is not pact-proxy: its answer has no x-pact-policy header.")
    skipped = {reason.strip() for reason in headers.get("x-pact-skipped", "").split(",")}
    if reasons := skipped & _NO_CHANNEL:
        sys.exit(f"The proxy did not share records ({', '.join(reasons)}). See docs/api.md.")
    if reasons := {reason for reason in skipped if reason.startswith(_NO_LATENTS)}:
        sys.exit(f"The proxy used no latents ({', '.join(reasons)}). See docs/api.md.")


def _answer_in(reply: str) -> str:
    numbers = re.findall(r"Answer\W*?(-?\d(?:[\d,.]*\d)?)", reply, re.IGNORECASE)
    return numbers[-1] if numbers else "none given"
