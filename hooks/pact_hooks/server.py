"""A real LiteLLM proxy with the hook, in this process."""

import asyncio
import gc
import importlib
import io
import logging
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import uvicorn
import yaml

from pact_hooks.config import Config, with_hook
from pact_hooks.garbage import collect_by_the_clock
from pact_hooks.heap import share_one_heap
from pact_proxy.api.limits import Limits

# Without these, LiteLLM downloads tables as it starts, and reads any `.env` that it finds.
_DEFAULTS = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_DONT_SHOW_FEEDBACK_BOX": "true",
}
_ABOUT_ITS_DATABASE = ("trusted_proxy_ranges is not set", "custom_auth is configured but")
_MAY_LOG = ("callback", "alerting", "database", "custom_auth", "include")
KEEP_ALIVE = 75  # seconds; longer than load balancers wait, so that they close first


def prepare_environment() -> None:
    """Call before LiteLLM is imported."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(10_000)  # by default, collections take a fifth of the time to start
    share_one_heap()


def skip_unread_logs(config: Config) -> None:
    """LiteLLM searches each request for images, to shorten them for its loggers. Most configs
    name no logger. Call before LiteLLM is imported."""
    text = yaml.safe_dump(config)
    if not any(word in text for word in _MAY_LOG):
        os.environ.setdefault("MAX_BASE64_LENGTH_FOR_LOGGING", "0")


class Server(uvicorn.Server):
    def __init__(self, config: Config, drain_seconds: int, on_ready: Callable[[], object]) -> None:
        self._litellm_config, self._on_ready = with_hook(config), on_ready
        _hide_unused_services(yaml.safe_dump(config))
        import litellm
        from litellm.proxy.proxy_server import app

        litellm.suppress_debug_info = True
        _import_once("litellm.integrations.otel.logger")
        for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
            logging.getLogger(name).addFilter(_in_brief)
        super().__init__(
            uvicorn.Config(
                Limits(app),
                log_level="warning",
                access_log=False,
                timeout_keep_alive=KEEP_ALIVE,
                timeout_graceful_shutdown=drain_seconds,
            )
        )
        self._folder = tempfile.TemporaryDirectory(prefix="pact-proxy-")

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        path = Path(self._folder.name) / "litellm.yaml"
        path.write_text(yaml.safe_dump(self._litellm_config), encoding="utf-8")
        os.environ["CONFIG_FILE_PATH"] = str(path)
        with redirect_stdout(io.StringIO()):  # LiteLLM's own greeting
            await super().startup(sockets)
        if self.started:
            self._collector = asyncio.create_task(collect_by_the_clock())
            self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # uvicorn ends the process by the signal that it caught, so `atexit` would not run.
        from pact_hooks.plugin import runtime

        if runtime.storage:
            runtime.storage.close()
        self._folder.cleanup()


def _hide_unused_services(config_text: str) -> None:
    """LiteLLM would take over a database or a Redis that the shell names for another project."""
    for name in list(os.environ):
        if name.startswith(("REDIS_", "DATABASE_")):
            service = name.partition("_")[0].lower()
            if service not in config_text.lower():
                del os.environ[name]


def _import_once(module: str) -> None:
    """Without OpenTelemetry, LiteLLM would load its module again, and fail, for each request."""
    try:
        importlib.import_module(module)
    except ImportError:
        sys.modules[module] = None  # type: ignore[assignment]


def _in_brief(record: logging.LogRecord) -> bool:
    """LiteLLM logs each refused request with a page of its own frames."""
    if os.environ.get("LITELLM_LOG"):
        return True
    record.msg, record.args = record.getMessage().partition("\n")[0][:500], ()
    record.exc_info = record.exc_text = None
    return not record.msg.startswith(_ABOUT_ITS_DATABASE)
