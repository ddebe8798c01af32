"""Stored names come from these hashes, so slicing must not change them."""

import hashlib

import pytest

from pact_proxy.core.hashing import hex_digest


@pytest.mark.parametrize("length", [0, 1, 2046, 2047, 2048, 4094, 4095, 50_000])
@pytest.mark.parametrize("letters", ["abc", "aé→\ud83d"])
def test_the_digest_is_that_of_the_whole_text(letters, length):
    text = (letters * length)[:length]
    whole = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    assert hex_digest(hashlib.sha256(), text) == whole
