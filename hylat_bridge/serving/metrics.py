"""The sidecar's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily

from hylat_bridge.decoding.reply import Reply
from hylat_bridge.serving.engine import Engine

BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self.registry = registry = CollectorRegistry()
        self.errors = Counter("hylat_errors", "Failed requests", ["status"], registry=registry)
        self.tokens = Counter("hylat_tokens", "Chat tokens", ["kind"], registry=registry)
        self.encoded = Counter("hylat_encoded_texts", "Texts encoded", registry=registry)
        self.seconds = Histogram(
            "hylat_request_seconds", "Time to answer", ["route"], registry=registry, buckets=BUCKETS
        )
        consultant = engine.service.consultant
        readings = {
            "waiting": ("Requests in the queue", lambda: engine.waiting),
            "running": ("Replies in the batch", lambda: len(engine.decoder.running)),
            "batch_tokens": ("Positions set aside for them", lambda: engine.decoder.held),
            "cache_bytes": ("Size of the KV cache", lambda: engine.decoder.cache.size),
            "specialist_failures": (
                "Consultations that gave no state tokens, since the start",
                lambda: consultant.failures if consultant else 0,
            ),
        }
        for name, (meaning, read) in readings.items():
            Gauge(f"hylat_{name}", meaning, registry=registry).set_function(read)
        self._engine = engine
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        """What the engine counts on its own thread."""
        decoder = self._engine.decoder
        for name, meaning, value in (
            ("uncached_prompts", "Prompts too long for the prefix cache", decoder.uncached),
            ("paused", "Replies paused because the batch outgrew its tokens", decoder.paused),
            ("out_of_memory", "Requests that ran out of memory", self._engine.out_of_memory),
        ):
            yield CounterMetricFamily(f"hylat_{name}", meaning, value)

    def count(self, reply: Reply) -> None:
        self.tokens.labels("prompt").inc(reply.prompt_tokens)
        self.tokens.labels("cached").inc(reply.cached_tokens)
        self.tokens.labels("completion").inc(reply.completion_tokens)
