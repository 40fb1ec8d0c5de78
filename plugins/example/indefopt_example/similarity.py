"""A similarity of texts that needs no features, and is neither symmetric nor PSD."""

import zlib
from dataclasses import dataclass

import numpy as np

from indefopt.api import Array, Samples, Similarity


@dataclass
class Compression(Similarity):
    """One minus the normalised compression distance: texts are alike if they pack well together."""

    level: int = 6

    takes = "strings"

    def compute(self, A: Samples, B: Samples) -> Array:
        def size(text: str) -> int:
            return len(zlib.compress(text.encode(), self.level))

        a, b = np.array([[size(text)] for text in A]), np.array([size(text) for text in B])
        together = np.array([[size(first + second) for second in B] for first in A])
        return 1 - (together - np.minimum(a, b)) / np.maximum(a, b)
