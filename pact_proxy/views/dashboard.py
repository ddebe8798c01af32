"""Serves the dashboard. The page and its assets hold no data, so they need no key."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

_VIEWS = files("pact_proxy.views")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ASSETS = {
    file.name: (file.read_bytes(), media_type)
    for file in (_VIEWS / "assets").iterdir()
    if (media_type := _TYPES.get(PurePath(file.name).suffix))
}
_PAGE = (_VIEWS / "dashboard.html").read_bytes()
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/pact/ui")
async def page() -> Response:
    return Response(_PAGE, media_type="text/html", headers=_HEADERS)


@router.get("/pact/ui/")
async def page_with_slash() -> Response:
    # The page's links are relative, so that it works behind a path prefix.
    return Response(status_code=307, headers={"location": "../ui"})


@router.get("/pact/ui/{name}")
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404, "no such file")
    content, media_type = _ASSETS[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
