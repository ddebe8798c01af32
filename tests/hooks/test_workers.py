"""A LiteLLM with several workers on one port: any scrape covers them all."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.conversation import Conversation
from tests.support.less_gc import LESS_GC
from tests.support.metrics import metric
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.proxy import stock_litellm


def test_every_scrape_counts_the_requests_of_all_workers(provider, tmp_path):
    config, env = small_config(provider.url), {"TMPDIR": str(tmp_path), **LESS_GC}
    with stock_litellm(tmp_path, config, "--num_workers", "2", hook=True, env=env) as gateway:
        eventually(lambda: gateway.log.count("Application startup complete") == 2, 120)

        def ask(_):
            return Conversation(gateway.http, "chat", "gpt-4.1", "Fix it.").ask()

        def have_both_served():
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(ask, range(8)))
            files = tmp_path.glob("pact-metrics-*/*.prom")
            return sum("pact_requests_total{" in file.read_text() for file in files) == 2

        eventually(have_both_served, 60)
        sent = len(provider.requests)

        eventually(lambda: metric(gateway, "pact_requests_total") == sent)
        assert {metric(gateway, "pact_requests_total") for _ in range(10)} == {sent}
        assert metric(gateway, "pact_compaction_seconds_bucket", le="+Inf") == sent
