"""Opens the store that the settings name, and keeps it in order in the background."""

import math
import threading
import time

from pact_proxy.settings import ConfigError, Settings
from pact_proxy.store import ledger
from pact_proxy.store.base import Backend, Change, Store, StoreDown
from pact_proxy.store.channels import Channel
from pact_proxy.store.control import Control
from pact_proxy.store.conversations import Conversations
from pact_proxy.store.marks import Marks
from pact_proxy.store.migrations import FORMAT_VERSION, StoreTooNew, format_of, migrate
from pact_proxy.store.redis_backend import RedisBackend
from pact_proxy.store.schema import FORMAT
from pact_proxy.store.sqlite_backend import SqliteBackend
from pact_proxy.store.writer import Writer
from pact_proxy.telemetry import logs

POLL_SECONDS = 0.5
SWEEP_SECONDS = 300
HURRIED_SECONDS = 10  # between sweeps while the store fills quickly


class Storage:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.ttl = settings.retention_days * 86400
        self.store = Store(backend, self._check_format)
        self.writer = Writer(self.store)
        self.control = Control(self.store)
        self.spending = ledger.Spending(self.store)
        self.conversations = Conversations(self.store, self.ttl, settings.max_store_mb * 1e6)
        self._swept, self._evicted = -math.inf, False
        self._closed = threading.Event()
        self._poll()
        threading.Thread(target=self._keep_up, name="pact-poll", daemon=True).start()

    def channel(self, tenant: str, name: str) -> Channel:
        return Channel(self.store, tenant, name, self.ttl)

    def marks(self, conversation: str, family: str) -> Marks:
        return Marks(self.store, conversation, family, self.ttl)

    def close(self) -> None:
        self.spending.writer.flush()
        self.writer.flush()
        self._closed.set()

    def _check_format(self, backend: Backend) -> None:
        """With each poll: a later release may have migrated the store, or a backup replaced it."""
        if backend.read(FORMAT, ["version"]) != {"version": b"%d" % FORMAT_VERSION}:
            migrate(backend, self.ttl)

    def _keep_up(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            waited = time.monotonic() - self._swept
            is_pressed = self.conversations.needs_sweep
            if self._poll() and waited >= (HURRIED_SECONDS if is_pressed else SWEEP_SECONDS):
                self._swept = time.monotonic()
                self.writer.submit(self._sweep, None)

    def _sweep(self, _: list[None]) -> list[Change]:
        """On the writer's thread, so that it deletes nothing that a draft relies on."""
        evicted, self._evicted = self._evicted, False
        self.conversations.sweep(after_eviction=evicted)
        ledger.tidy(self.store)
        self.spending.tidy()
        return []

    def _poll(self) -> bool:
        try:
            if self.store.probe():
                self.control.refresh()
                self.conversations.room, evicted = self.store.tend()
                self._evicted |= bool(evicted)
                return True
        except StoreDown:
            pass  # the store has counted and logged it
        except Exception as error:
            logs.failure("poll-failed", error)
        return False


def open_storage(settings: Settings) -> Storage | None:
    """None if the settings name no store. A Redis that is down is no error: it may come back."""
    backend = _backend(settings)
    return Storage(backend, settings) if backend else None


def store_to_read(settings: Settings) -> Store | None:
    """As it is, for a command that may run beside an older proxy. None if there is none yet."""
    file = settings.home and settings.home.expanduser() / "store.sqlite"
    backend = _backend(settings) if settings.redis_url or (file and file.exists()) else None
    store = Store(backend) if backend else None
    if store:
        store.probe()
    return store


def check_store(settings: Settings) -> None:
    """For before LiteLLM starts, which would bury the cause in a traceback."""
    if isinstance(backend := _backend(settings), SqliteBackend):
        backend.close()


def _backend(settings: Settings) -> Backend | None:
    backend = _named_backend(settings)
    try:
        format_of(backend.read(FORMAT) if backend else {})
    except StoreTooNew as error:
        name = "PACT_REDIS_URL" if settings.redis_url else "PACT_HOME"
        raise ConfigError(f"{name}: {error}. Upgrade, or restore a backup.") from None
    except StoreDown:
        pass  # the poll reports it
    return backend


def _named_backend(settings: Settings) -> Backend | None:
    if settings.redis_url:
        password = settings.redis_password and settings.redis_password.get_secret_value()
        try:
            return RedisBackend(settings.redis_url, password or None)
        except ValueError:
            raise ConfigError("PACT_REDIS_URL: not a valid Redis URL") from None
    if settings.home:
        try:
            return SqliteBackend(settings.home.expanduser() / "store.sqlite")
        except (OSError, StoreDown) as error:
            raise ConfigError(
                f"PACT_HOME: cannot open a store in {settings.home}: {error}"
            ) from None
    return None
