"""Stage 5: calls the provider, and hands the client its status, headers and body as they came."""

import asyncio
import json
import re
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from starlette.types import Receive, Send
from yarl import URL

from pact_proxy.dialects.answers import Events, Listener
from pact_proxy.gateway import bodies, book, replies
from pact_proxy.gateway.refusals import Refused
from pact_proxy.gateway.request import CLIENT_LEFT, Answer, Incoming, Written
from pact_proxy.gateway.routes import Upstream
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.gateway.write import encoded, hides_usage
from pact_proxy.models.meter import Usage
from pact_proxy.telemetry import logs, metrics

CONNECT_SECONDS = 30
LONGEST_PAUSE = 60  # seconds before a retry that the operator asked for

_OF_ONE_HOP = (
    "connection|keep-alive|te|trailers?|transfer-encoding|upgrade|proxy-.*"
    "|content-length|content-encoding"
)
_NOT_RETURNED = re.compile(rf"{_OF_ONE_HOP}|alt-svc|strict-transport-security|set-cookie|x-pact-.*")
_NOT_FORWARDED = re.compile(
    rf"{_OF_ONE_HOP}|host|expect|accept-encoding"
    # Any credential. The one that may go on is among the upstream's headers.
    r"|authorization|cookie|(x-|x-goog-)?api-key|ocp-apim-subscription-key|chatgpt-account-id"
    r"|x-pact-.*|x-litellm-.*"
    # What an ingress says of the client.
    r"|forwarded|via|x-real-ip|x-(forwarded|original|auth-request|amzn-oidc|envoy|goog-iap)-.*"
    r"|x-goog-authenticated-.*|x-ms-(client-principal|token).*|cf-.*|tailscale-.*"
)
# They choose whom the operator's key bills.
_OF_THE_ACCOUNT = re.compile(r"openai-(organization|project)|x-goog-user-project|.*-workspace-id")
BROKEN = (aiohttp.ClientError, TimeoutError)

Headers = Iterable[tuple[bytes, bytes]]


class Client(NamedTuple):
    receive: Receive
    respond: Send

    async def begin(self, status: int, theirs: Headers, ours: Mapping[str, str]) -> None:
        named = ((name.lower(), value) for name, value in theirs)
        headers = [
            (name, value)
            for name, value in named
            if not _NOT_RETURNED.fullmatch(text := name.decode("latin-1")) and text not in ours
        ]
        headers += [(name.encode(), value.encode()) for name, value in ours.items()]
        await self.respond({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, is_last: bool = False) -> None:
        await self.respond({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def waits_for(self, work: Awaitable[None]) -> bool:
        """False if it left first, or the server is stopping. The work is then cancelled."""
        working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(self.receive())
        with suppress(asyncio.CancelledError):  # what was done until now must still be booked
            await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        working.cancel()
        try:
            await working
        except asyncio.CancelledError:
            return False
        return True


class Call:
    """The call that the client asked for."""

    def __init__(
        self, runtime: Runtime, request: Written, upstream: Upstream, client: Client
    ) -> None:
        self._runtime, self._request = runtime, request
        self._upstream, self._client = upstream, client
        self._listener: Listener | None = None  # of the call that is open
        self._is_streaming = False
        self._answers: list[Answer] = []

    async def send(self) -> list[Answer]:
        """What came of each call to the provider."""
        if not await self._client.waits_for(self._run()):
            self._end(CLIENT_LEFT)
        return self._answers

    async def _run(self) -> None:
        try:
            async with await self._open(self._request.payload) as response:
                # ChatGPT's streams come with no content type.
                is_asked = self._request.body.get("stream") and "json" not in response.content_type
                is_stream = response.ok and (is_asked or "event-stream" in response.content_type)
                await (self._stream(response) if is_stream else self._whole(response))
        except BROKEN as error:
            refusal = unreachable(error)
            self._end(refusal.status, str(refusal))
            if not self._is_streaming:  # else the client's stream breaks, as the provider's did
                failure = refusal.response(self._request.dialect)
                await self._client.begin(failure.status_code, failure.raw_headers, self._ours())
                await self._client.write(bytes(failure.body), is_last=True)

    def _end(self, status: int, error: str = "") -> None:
        """Closes the open call, however far it came."""
        heard, self._listener = self._listener, None
        if not heard:
            return
        if status == CLIENT_LEFT and self._is_streaming and not heard.ended:
            metrics.STREAMS_DROPPED.inc()
        receipt, usage = self._request.receipt, None
        is_reported = heard.usage is not None and (heard.ended or not self._is_streaming)
        has_failed = bool(heard.error) or status >= 300
        # Even before its first word, the provider has read the prompt.
        if not has_failed or status == CLIENT_LEFT or heard.has_begun:
            usage = heard.usage or Usage(receipt.prompt.tokens if receipt.prompt else 0)
            if not is_reported:
                usage = usage._replace(output_tokens=heard.output_so_far())
        if heard.ended and not heard.error and self._is_streaming:
            status, error = 200, ""
        elif heard.error and status < 300:
            status = 502
        answer = Answer(
            status,
            usage,
            model=heard.model or self._upstream.model,
            reply=heard.reply if usage else None,
            error=heard.error or error,
            refusal=heard.refusal,
            is_estimate=bool(usage) and not is_reported,
            is_retry=bool(self._answers),
        )
        self._answers = [*(first._replace(was_retried=True) for first in self._answers), answer]

    async def _open(self, payload: bytes) -> aiohttp.ClientResponse:
        self._listener = Listener(self._request.dialect)
        return await connect(
            self._runtime, self._request, self._upstream, payload, self._request.beta
        )

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        body = await response.read()
        assert self._listener
        self._listener.hear_whole(body, response.ok)
        self._end(response.status)
        return body

    async def _whole(self, response: aiohttp.ClientResponse) -> None:
        heard, request = self._listener, self._request
        assert heard
        body = await self._read(response)
        with logs.failing_open("reply"):
            if response.ok and request.is_awaited:
                await replies.take(self._runtime, request, heard.reply, heard.id)
            elif response.ok and request.is_summary:
                whole = json.loads(body)
                if (own := replies.with_own_text(whole, request)) != whole:
                    body = encoded(own)
        await self._deliver(response, body)

    async def _deliver(self, response: aiohttp.ClientResponse, body: bytes) -> None:
        ours = self._ours() | {"content-length": str(len(body))}
        receipt = self._request.receipt
        if cost := sum(book.cost_of_answer(receipt, answer) for answer in self._answers):
            ours["x-litellm-response-cost"] = str(cost)  # agents' cost limits follow it
        await self._client.begin(response.status, response.raw_headers, ours)
        await self._client.write(body, is_last=True)

    async def _stream(self, response: aiohttp.ClientResponse) -> None:
        """The last event waits until the record is published. All others pass at once."""
        request, listener, events = self._request, self._listener, Events()
        assert listener
        is_awaited = request.is_awaited
        usage_is_ours = hides_usage(request.body, request.dialect)
        self._is_streaming = True
        await self._client.begin(response.status, response.raw_headers, self._ours())
        with metrics.OPEN_STREAMS.track_inprogress():
            async for chunk in response.content.iter_any():
                passing = []
                for event in events.split(chunk):
                    is_usage = listener.hear_event(event)
                    passing += [] if is_usage and usage_is_ours else [event]
                if is_awaited and listener.ended:
                    is_awaited = False
                    with logs.failing_open("stream"):
                        await replies.take(self._runtime, request, listener.reply, listener.id)
                await self._client.write(b"".join(passing))
        listener.hear_event(events.rest)
        self._end(response.status)
        await self._client.write(events.rest, is_last=True)

    def _ours(self) -> dict[str, str]:
        receipt = self._request.receipt
        return {**receipt.headers(), "x-pact-via": "direct", "x-litellm-call-id": receipt.call_id}


async def connect(
    runtime: Runtime,
    request: Incoming,
    upstream: Upstream,
    payload: bytes,
    beta: str = "",
    method: str = "POST",
) -> aiohttp.ClientResponse:
    owns_account = upstream.is_login or request.caller.is_admin
    headers = {
        # A header's bytes were read as Latin-1, and are written as UTF-8.
        name: value.encode("latin-1").decode(errors="replace")
        for name, value in request.headers.items()
        if not _NOT_FORWARDED.fullmatch(name)
        and (owns_account or not _OF_THE_ACCOUNT.fullmatch(name))
    }
    if payload and "json" not in headers.get("content-type", "") and request.body:
        headers["content-type"] = "application/json"
    if upstream.deployment.provider == "anthropic":
        headers.setdefault("anthropic-version", "2023-06-01")
    betas = [each.get("anthropic-beta") for each in (headers, upstream.headers)]
    headers |= upstream.headers
    if named := ",".join(filter(None, betas)) or beta:
        headers["anthropic-beta"] = named if beta in named else f"{named},{beta}"
    if upstream.is_login and request.headers.get("content-encoding") == "zstd":
        payload, headers["content-encoding"] = bodies.compressed(payload), "zstd"
    url, (tls, seconds, retries) = (
        URL(upstream.base + upstream.route, encoded=True),
        upstream.transport,
    )
    for attempt in range(retries + 1):
        pause = 0.5 * 2**attempt
        try:
            response = await runtime.http.request(
                method,
                url,
                data=payload or None,
                headers=headers,
                ssl=tls,
                proxy=_proxy_for(url.scheme, url.host or ""),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=seconds),
            )
        except BROKEN:
            if attempt == retries:
                raise
        else:
            asked = response.headers.get("retry-after", "")
            pause = int(asked) if asked.isdecimal() else pause
            if attempt == retries or not _is_worth_retrying(response) or pause > LONGEST_PAUSE:
                break
            response.release()
        await asyncio.sleep(min(pause, LONGEST_PAUSE))
    return response


def _is_worth_retrying(response: aiohttp.ClientResponse) -> bool:
    is_passing = response.status in (408, 409, 429) or response.status >= 500
    return is_passing and response.headers.get("x-should-retry") != "false"


@cache
def _proxy_for(scheme: str, host: str) -> str | None:
    """aiohttp's own reading of these variables would also take a password from `.netrc`."""
    proxies = {} if proxy_bypass(host) else getproxies()
    return proxies.get(scheme) or proxies.get("all")


def unreachable(error: Exception) -> Refused:
    """Its own message would name the operator's server."""
    if isinstance(error, TimeoutError):
        return Refused(504, "The provider timed out.")
    return Refused(502, f"The connection to the provider failed: {type(error).__name__}.")
