"""A coupling for classes that have an order, such as grades or stages."""

from dataclasses import dataclass

import numpy as np

from indefopt.api import Coupling, Group, Index


@dataclass
class Ordinal(Coupling):
    """A problem for each cut of the sorted classes: is the label above it?"""

    def split(self, y: Index) -> list[Group]:
        classes = np.arange(y.max() + 1)
        return [Group(np.where(classes > classes[:-1, None], 1.0, -1.0), np.arange(len(y)))]
