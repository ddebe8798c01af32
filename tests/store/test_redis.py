"""What only the Redis backend does."""

import socket
from tempfile import TemporaryDirectory

import pytest

from pact_proxy.store.base import Put
from pact_proxy.store.redis_backend import RedisBackend
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    with TemporaryDirectory() as short_folder:  # a socket's path has at most 104 bytes
        path = f"{short_folder}/redis.sock"
        with RedisServer(tmp_path_factory.mktemp("redis"), "--unixsocket", path) as server:
            yield {"tcp": server.url, "unix": f"unix://{path}"}


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_batch_is_sent_at_once_and_arrives_whole(urls, kind, monkeypatch):
    backend, sends, sendall = RedisBackend(urls[kind]), [], socket.socket.sendall
    puts = [Put(f"{kind}:{n}", {"text": bytes([n]) * 10_000}, 60) for n in range(50)]
    backend.read("connects")

    def counted(self, data):
        sends.append(data)
        sendall(self, data)

    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "sendall", counted)
        backend.apply(puts)

    assert sum(f"pact:{kind}:".encode() in data for data in sends) == 1
    assert backend.read_tables([put.table for put in puts]) == [put.fields for put in puts]
