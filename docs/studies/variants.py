"""The 1-norm paper's "denoise" and "flip", which predict from rows that are not mapped.

They train on a repaired kernel and test on the unrepaired one, so they are for comparison only.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from indefopt.api import Diagonal, Model, Task, hookimpl
from indefopt.formulations import Spectral
from indefopt.formulations.dual import dual_svm
from indefopt.formulations.repair import repair


@dataclass
class Unmapped(Spectral):
    """The SVM on a repaired spectrum, whose coefficients meet the raw similarities."""

    C: float = 1.0

    coupling = "ovo"

    def declare(self, task: Task) -> Model:
        K = repair(task.gram, self.spectrum).K
        return dual_svm(task, self.C, K, back=Diagonal(np.ones(task.n_rows)))


@hookimpl
def indefopt_formulations():
    return {f"{name}-unmapped": partial(Unmapped, spectrum=name) for name in ("clip", "flip")}
