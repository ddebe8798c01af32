"""A relay in front of a proxy, which shows what an agent sent and what headers it got back."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple, Self

import httpx

from tests.support.provider.exchange import Json

_OWN_HEADERS = {"host", "connection", "content-length", "content-encoding", "transfer-encoding"}


class Tapped(NamedTuple):
    path: str
    body: Json
    response: httpx.Response


class Tap(ThreadingHTTPServer):
    """Records each POST. It buffers streams, so it says nothing of their timing."""

    def __init__(self, target_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = httpx.Client(base_url=target_url, timeout=120, trust_env=False)
        self.posts: list[Tapped] = []

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self.target.close()


class _Relay(BaseHTTPRequestHandler):
    server: Tap

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = [(k, v) for k, v in self.headers.items() if k.lower() not in _OWN_HEADERS]
        response = self.server.target.request(
            self.command, self.path, headers=[*headers, ("connection", "close")], content=body
        )
        if self.command == "POST":
            self.server.posts.append(Tapped(self.path, json.loads(body), response))
        self.send_response_only(response.status_code)
        for name, value in response.headers.items():
            if name not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("content-length", str(len(response.content)))
        self.end_headers()
        self.wfile.write(response.content)

    do_GET = do_POST
