"""The BM25 formulas."""

import numpy as np

from threadkeep._recall.block import Array

_K1 = 1.2
_B = 0.6


def rarity(documents_with_term: Array, documents: int) -> Array:
    found: Array = np.log1p((documents - documents_with_term + 0.5) / (documents_with_term + 0.5))
    return found


def saturated(frequency: Array, relative_length: Array | float) -> Array:
    """A term's frequency with diminishing returns: 1 for one occurrence in a text of average length."""
    found: Array = frequency * (_K1 + 1) / (frequency + _K1 * (1 - _B + _B * relative_length))
    return found
