import gzip
import json

import pytest

from hylat_bridge.data.examples import elaborations
from hylat_bridge.data.logs import logs_corpus
from hylat_bridge.data.notes import notes_corpus
from hylat_bridge.data.qa import qa_corpus
from hylat_bridge.errors import InputError

ROWS = [
    {"question": f"{n} and 2?", "elaboration": f"Take {n}. Add 2 to it.", "answer": n + 2}
    for n in range(20)
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
THOUGHT = (
    "The second run reads stale entries, because nothing clears the table in `cache.py` first."
)


def test_held_out_notes_are_unseen_and_alone_hold_their_answer():
    corpus = notes_corpus(0, 256)

    trained = {text for reading in corpus.readings for text in elaborations(reading)}
    for item in corpus.held_out:
        visible = " ".join(p.text for t in item.messages for p in t.content if p.type == "text")
        assert item.elaboration not in trained
        assert item.answer in item.elaboration
        assert item.answer not in visible.split()


def test_a_qa_file_reads_the_same_however_it_was_saved(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    (tmp_path / "a/sums.jsonl").write_text(LINES)
    (tmp_path / "b/sums.jsonl").write_text(LINES + "\n", encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "c/sums.jsonl.gz").write_bytes(gzip.compress(LINES.encode()))

    clean, *others = (qa_corpus([tmp_path / name], 0) for name in "abc")

    assert (len(clean.solos), len(clean.held_out)) == (18, 2)
    assert others == [clean, clean]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES.encode("utf-16"), "is not UTF-8"),
        (LINES.encode() + b"{", "line 21: not JSON"),
        (b'{"question": "?", "answer": "1"}', "line 1: elaboration"),
        (b"", "is empty"),
    ],
)
def test_a_bad_qa_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "sums.jsonl").write_bytes(content)

    with pytest.raises(InputError, match=rf"sums\.jsonl.*{message}"):
        qa_corpus([tmp_path], 0)


@pytest.mark.parametrize(
    "lines",
    [
        [
            {
                "messages": [
                    {"role": "user", "content": "Go"},
                    {"role": "assistant", "content": THOUGHT},
                ]
            }
        ],
        [
            {"message": {"role": "user", "content": "Go"}},
            {"message": {"role": "assistant", "content": [{"thinking": THOUGHT}]}},
        ],
        [
            {"payload": {"role": "user", "content": [{"text": "Go"}]}},
            {"payload": {"type": "reasoning", "summary": [{"text": THOUGHT}]}},
        ],
    ],
    ids=["chat", "claude-code", "codex"],
)
def test_a_log_hides_the_reasoning_and_keeps_its_names_as_text(tmp_path, lines):
    (tmp_path / "run.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    task, said, *_ = logs_corpus([tmp_path], 0).readings[0]

    assert task.content[0].text == "Go"
    assert [(p.type, p.text) for p in said.content] == [
        ("elaboration", THOUGHT),
        ("text", "`cache.py`"),
    ]
