"""The sidecar's routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cachetools import TTLCache
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from torch import Tensor

from hylat_bridge.decoding.reply import Reply
from hylat_bridge.errors import AdapterMismatchError, InputError
from hylat_bridge.payload import pack
from hylat_bridge.serving.completion import Completion, Json, Kept
from hylat_bridge.serving.engine import Engine
from hylat_bridge.serving.guards import answer_errors, check_token, read_body
from hylat_bridge.serving.jobs import ChatJob, EncodeJob, Result
from hylat_bridge.serving.metrics import Metrics
from hylat_bridge.serving.schema import ChatRequest, EncodeRequest, LatentsRequest
from hylat_bridge.serving.service import NOT_A_WRITER

MAX_KEPT, KEPT_SECONDS = 1024, 300  # the proxy collects a reply's latents as soon as it ends


def create_app(engine: Engine, token: str) -> FastAPI:
    model, adapter, metrics = engine.service.model, engine.service.adapter_id, Metrics(engine)
    kept: Kept = TTLCache(MAX_KEPT, KEPT_SECONDS)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        engine.start()
        yield
        await asyncio.to_thread(engine.close)

    async def authorise(request: Request) -> None:
        check_token(request, token)

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    api = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])
    answer_errors(app, metrics)

    async def run(request: Request, job: EncodeJob | ChatJob) -> AsyncIterator[Result]:
        """The job's results. The engine drops it once the client has gone."""
        engine.submit(job)
        gone = asyncio.ensure_future(request.receive())
        gone.add_done_callback(lambda _: job.cancel())
        reply = None
        try:
            with metrics.seconds.labels(request.url.path).time():
                async for result in job.results():
                    reply = result if isinstance(result, Reply) else reply
                    yield result
        finally:
            gone.cancel()
            if reply:
                metrics.count(reply)

    def packed(blocks: list[Tensor]) -> Json:
        latents = [{"data": pack(block), "tokens": len(block)} for block in blocks]
        return {"adapter": adapter, "latents": latents}

    @app.get("/health")
    async def health() -> Json:
        if not engine.is_alive():
            raise HTTPException(503, "the engine has stopped")
        return {"status": "ok"}

    @app.get("/metrics")
    async def measurements() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @api.get("/adapter")
    async def describe_adapter() -> Json:
        shape = {"k": model.k, "hidden_size": model.width, "writes": engine.service.writes_latents}
        return {"id": adapter, "backbone": model.manifest.backbone.name, **shape}

    @api.get("/models")
    async def models() -> Json:
        entry = {"id": adapter, "object": "model", "created": 0, "owned_by": "hylat-bridge"}
        return {"object": "list", "data": [entry | {"max_model_len": engine.window}]}

    @api.post("/encode")
    async def encode(request: Request) -> Json:
        body = await read_body(request, EncodeRequest)
        if not engine.service.encodes:
            raise InputError(NOT_A_WRITER)
        if body.adapter is not None and body.adapter != adapter:
            raise AdapterMismatchError(adapter, body.adapter)
        blocks = [b async for b in run(request, EncodeJob(body.texts)) if isinstance(b, Tensor)]
        metrics.encoded.inc(len(blocks))
        return packed(blocks)

    @api.post("/latents")
    async def collect(request: Request) -> Json:
        body = await read_body(request, LatentsRequest)
        block = kept.get((body.cache_salt, body.id))
        return packed([] if block is None else [block])

    @api.post("/chat/completions")
    async def chat(request: Request) -> Response:
        body = await read_body(request, ChatRequest)
        results = run(request, ChatJob(body))
        if not isinstance(reply := await anext(results, None), Reply):
            return Response(status_code=499)  # the client left while it was in the queue
        completion = Completion(body, reply, results, adapter, kept)
        if body.stream:
            return StreamingResponse(completion.events(), media_type="text/event-stream")
        return JSONResponse(await completion.whole())

    app.include_router(api)
    return app
