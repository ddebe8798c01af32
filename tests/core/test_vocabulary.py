import random
from pathlib import Path
from string import ascii_lowercase

from hypothesis import given
from hypothesis import strategies as st

from pact_proxy.core import vocabulary as module
from pact_proxy.core.vocabulary import Vocabulary, vocabulary
from tests.support.reference_tokens import reference_count

PIECES = st.sampled_from(["    ", "\r\n", "\t", "'s", "'RE", "1234", "camelCase", "//", "漢字"])
CONTROL_WORDS = st.sampled_from(["<|endoftext|>", "<|im_start|>"])


@given(st.lists(PIECES | CONTROL_WORDS | st.text(), max_size=20).map("".join))
def test_any_text_counts_as_in_openais_tokenizer(text):
    assert vocabulary().count(text) == reference_count(text)


def test_source_code_counts_as_in_openais_tokenizer():
    texts = [path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.py")]
    assert list(map(vocabulary().count, texts)) == list(map(reference_count, texts))


def test_half_a_surrogate_pair_counts_as_one_token():
    assert vocabulary().count("cut here \ud83d") == vocabulary().count("cut here") + 1


def test_long_words_do_not_pile_up_in_the_cache(monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES_CACHED", 10_000)
    counter, rng = Vocabulary(), random.Random(0)
    for _ in range(100):
        word = "".join(rng.choices(ascii_lowercase, k=1000))
        assert counter.count(word) == reference_count(word)
    assert counter._tokenizer.cache_len <= 11
