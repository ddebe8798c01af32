"""Hashes text without giving up the GIL. Under load, to get it back costs more than the hash."""

import hashlib

_SLICE = 2047  # bytes; hashlib gives up the GIL for more


def hex_digest(hasher: "hashlib._Hash | hashlib.blake2b", text: str) -> str:
    data = text.encode(errors="surrogatepass")
    for at in range(0, len(data), _SLICE):
        hasher.update(data[at : at + _SLICE])
    return hasher.hexdigest()
