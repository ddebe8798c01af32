"""A request's path: admit, read, plan, write, send, book.

Each stage takes the value that the one before made, and `request.py` lists those. The door,
`admit` and `capacity` refuse requests, and every edit of a body is in `write`. A request is noted
as it leaves, and booked once it is answered. Where LiteLLM must send it, the hook adds its own
guards, and calls `prepare` before the call and `book` after it.
"""

import time
from collections.abc import Callable

from starlette.types import Receive, Send

from pact_proxy.dialects.base import Unreadable
from pact_proxy.gateway import book, keep_warm
from pact_proxy.gateway.admit import admit
from pact_proxy.gateway.plan import plan, untouched
from pact_proxy.gateway.read import read, unread
from pact_proxy.gateway.refusals import Refused
from pact_proxy.gateway.request import Admitted, Incoming, Written
from pact_proxy.gateway.resend import StrictCall
from pact_proxy.gateway.routes import Upstream
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.gateway.send import Call, Client
from pact_proxy.gateway.served import with_served_rules
from pact_proxy.gateway.write import write
from pact_proxy.telemetry import logs, metrics


async def forward(
    runtime: Runtime, incoming: Incoming, upstream: Upstream, receive: Receive, respond: Send
) -> None:
    """For a request in its provider's own dialect. Raises `Refused`."""
    written = await prepare(runtime, incoming, upstream)
    runtime.capacity.settle()
    call = StrictCall if written.is_enforced else Call
    answers = await call(runtime, written, upstream, Client(receive, respond)).send()
    with logs.failing_open("ledger"):
        for answer in answers:
            book.answered(runtime, written.receipt, answer)
    if written.policy.keep_warm_minutes:
        with logs.failing_open("keep-warm"):
            keep_warm.begin(runtime, written, upstream, answers)


async def prepare(runtime: Runtime, incoming: Incoming, upstream: Upstream | None) -> Written:
    """All that comes before sending. Raises `Refused`."""
    admitted = admit(runtime, incoming)
    async with runtime.capacity.lane(incoming.caller.tenant, incoming.size) as give_way:
        return await runtime.off_loop(_prepare, runtime, admitted, upstream, give_way)


def _prepare(
    runtime: Runtime, admitted: Admitted, upstream: Upstream | None, give_way: Callable[[], None]
) -> Written:
    """It may take long, and wait for the store. After a fault, the request goes as it came."""
    started, request = time.perf_counter(), unread(admitted)
    try:
        give_way()
        request = read(runtime, admitted)
        if request.route.unnamed:
            request = with_served_rules(runtime, request)
        planned = plan(runtime, request, give_way)
        give_way()
        written = write(runtime, planned, upstream)
        if written.policy.keep_warm_minutes:
            with logs.failing_open("keep-warm"):
                written = keep_warm.with_reason(runtime, written, upstream)
    except Refused:  # its client has left
        raise
    except Unreadable:
        written = write(runtime, untouched(request, "unreadable"), upstream)
    except Exception as error:
        logs.failure("compaction-failed", error)
        written = write(runtime, untouched(request, "internal-error"), upstream)
    metrics.COMPACTION_SECONDS.observe(time.perf_counter() - started)
    with logs.failing_open("history"):
        book.sent(runtime, written)
    return written
