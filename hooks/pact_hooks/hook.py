"""LiteLLM's hooks. All are defined on this one class, because 1.108 finds no inherited ones."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pact_hooks import billing, faults, internals, outgoing, receipts, retries
from pact_hooks.any_model import refuse_unusable_model
from pact_hooks.arrival import (
    DIALECT_OF,
    generates,
    incoming_of,
    keep_request,
    request_in,
    strict_in,
)
from pact_hooks.callers import caller_of
from pact_hooks.chunks import as_json, heard_whole
from pact_hooks.faults import failing_open
from pact_hooks.latent_guard import guard_deployment, guard_request
from pact_hooks.whole_history import refuse_continued_thread
from pact_proxy.dialects.answers import Listener
from pact_proxy.gateway import path, replies
from pact_proxy.gateway.request import Written
from pact_proxy.gateway.runtime import Runtime
from pact_proxy.telemetry import metrics

Data = dict[str, Any]


@internals.as_accounting
class PactHook(internals.CustomLogger):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime

    async def async_pre_call_hook(
        self, user_api_key_dict: internals.UserAPIKeyAuth, cache: Any, data: Data, call_type: str
    ) -> Data:
        skips = faults.begin_request()
        billing.begin_request()
        with failing_open("pre-call"):
            if self._runtime.limited_key(caller_of(user_api_key_dict).key):
                billing.refuse_what_evades_limits(data)
        guard_request(data, getattr(user_api_key_dict, "team_id", None))
        if not (dialect := DIALECT_OF.get(call_type)):
            with failing_open("pre-call"):
                if generates(call_type, data) and not internals.missing:
                    billing.expect_other(self._runtime, data, user_api_key_dict, skips)
            return data
        if internals.missing:
            skips.add("unsupported-litellm")
        else:
            with failing_open("pre-call"):
                refuse_unusable_model(data)
                refuse_continued_thread(data)
                incoming = incoming_of(data, user_api_key_dict, call_type)
                request = await path.prepare(self._runtime, incoming, None)
                skips.policy = request.policy.name
                # In this order, nothing claims after a fault that the request was compacted.
                receipts.attach(data, request.receipt)
                keep_request(data, request)
                data.update((k, v) for k, v in request.sent.items() if v is not request.body.get(k))
                billing.expect(request, data)
                if request.is_enforced:
                    await retries.begin(self._runtime, request, data, user_api_key_dict)
        if skips.policy == faults.NO_POLICY:  # or the gateway has counted it
            metrics.REQUESTS.labels(skips.policy, dialect.name).inc()
        return data

    async def async_pre_call_deployment_hook(self, kwargs: Data, call_type: Any) -> Data:
        guard_deployment(kwargs)
        billing.note_call()
        with failing_open("deployment"):
            outgoing.pass_on_headers(kwargs)
        with failing_open("deployment"):
            outgoing.finish_writing(kwargs, DIALECT_OF.get(call_type and call_type.value))
        return kwargs

    async def async_post_call_success_deployment_hook(
        self, request_data: Data, response: Any, call_type: Any
    ) -> None:
        with failing_open("ledger"):
            billing.book_one_of_several(self._runtime, request_data, response)

    async def async_post_call_success_hook(
        self, data: Data, user_api_key_dict: internals.UserAPIKeyAuth, response: Any
    ) -> Any:
        if isinstance(response, list):  # of several models, so no one reply continues the run
            return response
        with failing_open("reply"):
            if strict := strict_in(data):
                response = await retries.settled(self._runtime, strict, data, response)
            elif request := self._awaiting_reply(data):
                heard = heard_whole(request, response)
                await replies.take(self._runtime, request, heard.reply, heard.id)
            elif (request := request_in(data)) and request.is_summary:
                output = response.model_dump(warnings=False, exclude_unset=True)["output"]
                if (own := replies.with_own_text(output, request)) != output:
                    response.output = own
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: internals.UserAPIKeyAuth, response: Any, request_data: Data
    ) -> AsyncGenerator[Any, None]:
        request = listener = strict = None
        calls = billing.Calls()
        with failing_open("stream"):
            calls, strict = billing.calls_in(request_data), strict_in(request_data)
            if not strict and (request := self._awaiting_reply(request_data)):
                listener = Listener(request.dialect)
        with metrics.OPEN_STREAMS.track_inprogress():
            try:
                if strict:
                    chunks = retries.streamed(strict, request_data, response)
                    async with aclosing(chunks):
                        async for chunk in chunks:
                            yield chunk
                    return
                async for chunk in response:
                    if request and listener and not listener.ended:
                        await self._listen(request, listener, chunk)
                    calls.hear(chunk)
                    yield chunk
            except (GeneratorExit, asyncio.CancelledError):
                metrics.STREAMS_DROPPED.inc()
                calls.dropped = True
                raise

    async def async_post_call_response_headers_hook(
        self,
        data: Data,
        user_api_key_dict: internals.UserAPIKeyAuth,
        response: Any,
        request_headers: dict[str, str] | None = None,
        litellm_call_info: Data | None = None,
    ) -> dict[str, str] | None:
        headers = {}
        with failing_open("headers"):
            if receipt := receipts.receipt_in(data):
                headers = receipt.headers() | {"x-pact-via": "litellm"}
            if strict := strict_in(data):
                headers = strict.headers(headers)
            if cost := billing.calls_in(data).cost:
                headers["x-litellm-response-cost"] = str(cost)
            headers |= outgoing.limits_among(internals.provider_headers(response))
        return faults.with_skips(headers) or None

    async def async_post_call_failure_hook(
        self,
        request_data: Data,
        original_exception: Exception,
        user_api_key_dict: internals.UserAPIKeyAuth,
        traceback_str: str | None = None,
    ) -> None:
        with failing_open("failure"):
            internals.answer_with(original_exception, outgoing.limits_among)
            if receipt := receipts.receipt_in(request_data):
                billing.book_failure(self._runtime, receipt, original_exception)

    async def async_log_success_event(
        self, kwargs: Data, response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        with failing_open("ledger"):
            billing.book_logged(self._runtime, kwargs, response_obj)

    def _awaiting_reply(self, data: Data) -> Written | None:
        request = request_in(data)
        return request if request and request.is_awaited else None

    async def _listen(self, request: Written, listener: Listener, chunk: Any) -> None:
        """The last event waits until the record is published. All others pass at once."""
        with failing_open("stream"):
            listener.hear(as_json(chunk))
            if listener.ended:
                await replies.take(self._runtime, request, listener.reply, listener.id)
