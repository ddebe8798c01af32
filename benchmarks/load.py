"""Many conversations at once through both proxies, which take the same requests in rounds.

python -m benchmarks.load [--conversations 200] [--requests 10000] [--redis]
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

import aiohttp
import click
import orjson
import psutil

from benchmarks import workload
from benchmarks.arms import both_proxies, cpu_seconds, resident_megabytes
from benchmarks.report import Report
from tests.support.proxy import Proxy

TURNS = 50  # of a conversation, which then has about 45,000 tokens
ROUNDS = 10
FLAT = 1.05  # memory at the end, over memory halfway


def agent(number: int) -> Iterator[bytes]:
    """One conversation after another. Agents start at different turns, so the load is steady."""
    for run in count():
        seed = run * 1_000_000 + number
        messages = workload.opening(seed)
        for at, turn in enumerate(islice(workload.turns(seed), TURNS)):
            if run or at >= number % TURNS:
                yield orjson.dumps(workload.body(messages))
            messages += turn


class Arm:
    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.seconds: list[float] = []
        self.errors: Counter[str] = Counter()
        self.memory: list[float] = []
        self.cpu_at_start = cpu_seconds(proxy)

    async def run_round(self, bodies_by_agent: list[list[bytes]]) -> None:
        headers = {"authorization": f"Bearer {self.proxy.key}", "content-type": "application/json"}
        connector = aiohttp.TCPConnector(limit=0)
        start = time.monotonic()
        async with aiohttp.ClientSession(self.proxy.url, headers=headers, connector=connector) as s:
            await asyncio.gather(*(self._converse(s, bodies) for bodies in bodies_by_agent))
        # Logs and writes that are still queued count against this arm, not against the next.
        while await self._busy():
            pass
        self.seconds.append(time.monotonic() - start)
        self.memory.append(resident_megabytes(self.proxy))

    async def _converse(self, session: aiohttp.ClientSession, bodies: list[bytes]) -> None:
        for body in bodies:
            try:
                async with session.post("/v1/chat/completions", data=body) as response:
                    await response.read()
                    if not response.ok or "x-pact-skipped" in response.headers:
                        skipped = response.headers.get("x-pact-skipped", "")
                        self.errors[f"{response.status} {skipped}"] += 1
            except (aiohttp.ClientError, TimeoutError) as error:
                self.errors[type(error).__name__] += 1

    async def _busy(self) -> bool:
        before = cpu_seconds(self.proxy)
        await asyncio.sleep(0.2)
        return cpu_seconds(self.proxy) - before > 0.03


@click.command()
@click.option("--conversations", type=click.IntRange(1), default=200, show_default=True)
@click.option("--requests", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--redis", is_flag=True, help="Store in Redis instead of SQLite.")
def main(conversations: int, requests: int, redis: bool) -> None:
    agents = [agent(number) for number in range(conversations)]
    each = max(1, requests // (conversations * ROUNDS))
    total, report = each * conversations * ROUNDS, Report()
    with both_proxies(redis) as proxies:
        ours, stock = map(Arm, proxies)
        for done in range(ROUNDS):
            bodies = [list(islice(requests_of, each)) for requests_of in agents]
            for arm in (ours, stock) if done % 2 else (stock, ours):
                asyncio.run(arm.run_round(bodies))
            sizes = f"{ours.memory[-1]:.0f} MB, stock {stock.memory[-1]:.0f} MB"
            print(
                f"       round {done + 1}: {sizes}, load {psutil.getloadavg()[0]:.1f}", flush=True
            )
        cpu = [(cpu_seconds(a.proxy) - a.cpu_at_start) * 1000 / total for a in (ours, stock)]
    errors = f"{dict(ours.errors) or 0}, stock {dict(stock.errors) or 0}"
    report.check(f"errors in {total} requests", errors, "none", not ours.errors)
    rates = [total / sum(arm.seconds) for arm in (ours, stock)]
    report.at_least("throughput", rates[0], rates[1], "a second", 0.9)
    # In the first round we meet every conversation midway, and walk all of its history.
    rates = [(total - total / ROUNDS) / sum(arm.seconds[1:]) for arm in (ours, stock)]
    report.note("the same after the first round", rates[0], rates[1], "a second")
    report.note("CPU a request", cpu[0], cpu[1], "ms")
    halfway = ROUNDS // 2 - 1
    report.at_most("memory, end / halfway", ours.memory[-1], ours.memory[halfway], "MB", FLAT)
    report.note("the same for stock", stock.memory[-1], stock.memory[halfway], "MB")
    report.exit()


if __name__ == "__main__":
    main()
