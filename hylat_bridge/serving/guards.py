"""What a request must pass before the model sees it, and how a refusal is worded."""

import secrets
from typing import TypeVar

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from hylat_bridge.errors import InputError, describe
from hylat_bridge.serving.completion import FAILED, error_body
from hylat_bridge.serving.metrics import Metrics

MAX_BODY_BYTES = 16 << 20

Body = TypeVar("Body", bound=BaseModel)


def check_token(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), token.encode()):
        raise HTTPException(401, "send HYLAT_TOKEN as a bearer token")


async def read_body(request: Request, kind: type[Body]) -> Body:
    """By hand, because FastAPI would read a body of any size before it checks the token."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise InputError(describe(error.errors())) from error


def answer_errors(app: FastAPI, metrics: Metrics) -> None:
    def refuse(_: Request, error: Exception) -> JSONResponse:
        message, status = FAILED
        if isinstance(error, AnyHTTPException):
            status, message = error.status_code, error.detail
        elif isinstance(error, InputError):
            status, message = error.status, str(error)
        metrics.errors.labels(status).inc()
        headers = {"Retry-After": "1"} if status == 503 else None
        return JSONResponse(error_body(message, status), status, headers)

    for kind in (AnyHTTPException, InputError, Exception):
        app.add_exception_handler(kind, refuse)
