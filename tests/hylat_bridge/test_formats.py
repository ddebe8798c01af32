import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from hylat_bridge.adapter import adapter_id, open_adapter
from hylat_bridge.context import Context
from hylat_bridge.evaluation.report import measure
from hylat_bridge.template import Message

RELEASED = Path(__file__).with_name("fixtures") / "format-1"
BACKBONE = str(RELEASED / "backbone")


def test_a_released_adapter_gives_the_latents_and_logits_that_it_gave_then():
    model = open_adapter(RELEASED / "adapter", BACKBONE, torch.device("cpu"), dtype=torch.float32)

    (latents,) = model.encode([model.span("The bug is in the parser. We should patch it.")])
    messages = [
        Message("user", ["Find the bug."]),
        Message("assistant", [latents, "Done."]),
        Message("user", ["Where is the bug?"]),
    ]
    embeds, present = model.embed([model.template.render(messages)])
    logits = Context.empty(model.backbone, 1).feed(embeds, present, slice(-1, None)).logits[0]

    expected = load_file(RELEASED / "expected.safetensors")
    torch.testing.assert_close(latents, expected["latents"], atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(logits, expected["logits"], atol=1e-4, rtol=1e-3)
    assert adapter_id(RELEASED / "adapter") == "d0e3b709b7f13735"  # stored latents are filed by it
    assert len(model.encode([model.span("A long text. " * 99)])[0]) == 8


def test_a_released_adapter_is_measured_as_before():
    figures = measure(RELEASED / "adapter", BACKBONE, limit=1)

    assert list(figures) == ["items", "true", "shuffled", "dropped", "full_text"]


def test_an_adapter_that_needs_nothing_newer_is_still_written_as_format_1(adapter):
    assert json.loads((adapter / "adapter.json").read_text())["format_version"] == 1
