"""Reading a proxy's Prometheus metrics."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.proxy import Proxy


def metric(proxy: Proxy, name: str, **labels: str) -> float:
    """The sum of the samples that have this name and at least these labels."""
    page = proxy.http.get("/pact/metrics").raise_for_status().text
    return sum(
        sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
