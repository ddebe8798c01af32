"""`hylat-bridge dialogues`: asks for each dialogue that the file lacks, and appends it."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import TextIO

from openai import AsyncOpenAI
from tqdm import tqdm

from hylat_bridge.data.dialogues import Method, Record
from hylat_bridge.data.files import expand, read_rows
from hylat_bridge.data.qa import Item, source_name
from hylat_bridge.dialogues.methods import decomposition, refinement
from hylat_bridge.dialogues.teacher import DroppedError, Teacher
from hylat_bridge.errors import InputError

RECORD_START = b'{"method":'
TIMEOUT = 300.0  # seconds for one reply
NO_KEY = "none"  # the client insists on one, and local servers ignore it

Job = tuple[Item, Method]


@dataclass(frozen=True)
class Build:
    qa: Sequence[Path]
    api_base: str
    strong: str
    weak: str | None
    weak_api_base: str | None
    methods: Sequence[Method]
    limit: int | None
    workers: int
    retries: int
    max_tokens: int


def build(settings: Build, out: Path) -> Counter[str]:
    """How many of the file's records were kept, and how many dropped for each reason."""
    if "refinement" in settings.methods and not settings.weak:
        raise InputError("refinement needs --weak: name a model, or give --method decomposition")
    for url in (settings.api_base, settings.weak_api_base):
        if url is not None and not url.startswith(("http://", "https://")):
            raise InputError(f"{url} is not a URL such as http://localhost:8000/v1")
    if out.suffix != ".jsonl":
        raise InputError("--out must end in .jsonl")
    items = _questions(settings.qa, settings.limit)
    records = _resume(out)
    done = {(record.question, record.method) for record in records}
    jobs = {(item.posed, method): (item, method) for item in items for method in settings.methods}
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("a", encoding="utf-8") as file:
        left = [job for key, job in jobs.items() if key not in done]
        records += asyncio.run(_run(settings, left, file))
    return Counter(f"{record.method}: {record.dropped or 'kept'}" for record in records)


def _questions(paths: Sequence[Path], limit: int | None) -> list[Item]:
    """The files take turns, so that a build that is stopped early has some of each."""
    files = [
        p for p in expand(paths, "*.jsonl", "*.jsonl.gz") if not source_name(p).endswith("-test")
    ]
    if not files:
        raise InputError("--qa names only test files, and those are held out")
    rows = zip_longest(*(read_rows(path, Item)[:limit] for path in files))
    return [item for item in chain.from_iterable(rows) if item]


def _resume(out: Path) -> list[Record]:
    """The records so far. A last line that a kill or a full disk cut short is removed."""
    content = out.read_bytes() if out.exists() else b""
    tail = content.rpartition(b"\n")[2]
    if tail and RECORD_START.startswith(tail[: len(RECORD_START)]):
        try:
            json.loads(tail)
        except ValueError:
            content = content.removesuffix(tail)
            os.truncate(out, len(content))
    records = read_rows(out, Record) if content.decode("utf-8-sig", "replace").strip() else []
    if records and not content.endswith(b"\n"):
        with out.open("ab") as file:
            file.write(b"\n")
    return records


async def _run(settings: Build, jobs: list[Job], file: TextIO) -> list[Record]:
    key = os.environ.get("OPENAI_API_KEY", "")
    # One server's key is never sent to another.
    weak_key = os.environ.get("HYLAT_WEAK_API_KEY", "") if settings.weak_api_base else key
    records: list[Record] = []
    waiting = iter(jobs)

    def connect(url: str, key: str) -> AsyncOpenAI:
        return AsyncOpenAI(
            base_url=url,
            api_key=key.strip() or NO_KEY,
            max_retries=settings.retries,
            timeout=TIMEOUT,
        )

    async def work(weak: Teacher, strong: Teacher) -> None:
        for item, method in waiting:
            records.append(await _record(item, method, weak, strong))
            file.write(records[-1].model_dump_json(exclude_defaults=True) + "\n")
            file.flush()
            progress.update()

    async with (
        connect(settings.api_base, key) as client,
        connect(settings.weak_api_base or settings.api_base, weak_key) as weak_client,
    ):
        strong = Teacher(client, settings.strong, settings.max_tokens)
        weak = Teacher(weak_client, settings.weak or "", settings.max_tokens)
        for teacher in (strong, weak):
            await teacher.check()
        try:
            with tqdm(total=len(jobs), desc="dialogues", mininterval=2) as progress:
                async with asyncio.TaskGroup() as group:
                    for _ in range(settings.workers):
                        group.create_task(work(weak, strong))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    return records


async def _record(item: Item, method: Method, weak: Teacher, strong: Teacher) -> Record:
    refines = method == "refinement"
    models = [weak.model, strong.model] if refines else [strong.model]
    try:
        rounds = await (refinement(item, weak, strong) if refines else decomposition(item, strong))
    except DroppedError as reason:
        return Record(method=method, question=item.posed, models=models, dropped=str(reason))
    return Record(method=method, question=item.posed, models=models, rounds=rounds)
