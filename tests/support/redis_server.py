"""A real Redis that persists every write, so that it can be killed and restarted."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.process import ServerProcess, clean_environment, free_port
from tests.support.programs import require


class RedisServer(ServerProcess):
    def __init__(self, folder: Path, *args: str, config: str = "") -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(
            "127.0.0.1", self.port, socket_timeout=5, retry=Retry(NoBackoff(), 1)
        )
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        storage = ["--dir", str(folder), "--appendonly", "yes", "--appendfsync", "always"]
        file = folder / "redis.conf"  # a sentinel must have one
        command = [require("redis-server"), str(file), *address, *storage, *args]
        super().__init__(command, folder, clean_environment())
        file.write_text(config)

    def answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False

    @contextmanager
    def full(self) -> Iterator[None]:
        """Of someone else's data. A tiny `maxmemory` would also have a proxy sweep its history."""
        limit = 20_000_000
        self.client.setrange("ballast", limit, "x")
        self.client.config_set("maxmemory", limit)
        try:
            yield
        finally:
            self.client.config_set("maxmemory", 0)
            self.client.delete("ballast")
