"""Random generators seeded by strings, so that results depend on neither order nor job count."""

import hashlib

import numpy as np


def hash_to_seed(*keys: str) -> int:
    """Hash `keys` to a 64-bit integer that is identical across machines and processes."""
    encoded = "\0".join(keys).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.sha256(encoded).digest()[:8], "little")


def make_rng(*keys: str) -> np.random.Generator:
    return np.random.default_rng(hash_to_seed(*keys))
