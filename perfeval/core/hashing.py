"""Hashes that are the same on any machine."""

import hashlib


def text_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
