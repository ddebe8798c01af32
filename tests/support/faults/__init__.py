"""Put `FAULT_MARKER` in a prompt or an output to make the shared proxy's compaction raise."""

from pathlib import Path

FAULT_MARKER = "[inject a compaction fault]"
FAULT_ENV = {"PYTHONPATH": str(Path(__file__).parent), "PACT_TEST_FAULT_MARKER": FAULT_MARKER}
