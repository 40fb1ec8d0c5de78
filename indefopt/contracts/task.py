"""Task: one problem with one output, as a formulation sees it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.component import positive
from indefopt.base.errors import InputError
from indefopt.gram.gram import Gram
from indefopt.gram.outliers import inliers
from indefopt.model.expression import Affine
from indefopt.model.matrix import Matrix
from indefopt.solve.solution import Solution


@dataclass(frozen=True, eq=False)
class Task:
    """One problem: learn a score for each row that fits its target.

    Attributes
    ----------
    gram : Gram
        The similarities among the samples of the task's group.
    rows : ndarray of shape (n_rows,)
        The samples of `gram` that have a target, ascending.
    y : ndarray of shape (n_rows,)
        Their targets: -1 or +1 in classification, and any real number in regression.
    weight : ndarray of shape (n_rows,)
        Their weights, all positive.
    mean_weight : float
        The mean weight in the whole training set, which an automatic C divides out.
    solve : callable
        Solves a Model at once, for a formulation that needs a first answer to declare its own.
    groups : ndarray of shape (n_rows,) or None
        The number of each row's group, if the user gave groups. Leave such rows out together.
    """

    gram: Gram
    rows: Index
    y: Array
    weight: Array
    mean_weight: float
    solve: Callable[[Any], Solution]
    groups: Index | None = None

    @property
    def n_tasks(self) -> int:
        """1, unless this is a batch of tasks: see `Formulation.batches`."""
        return 1

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_basis(self) -> int:
        """The number of samples that may carry a coefficient."""
        return self.gram.matrix.shape[1]

    @property
    def S(self) -> Matrix:
        """The (n_rows, n_basis) similarities."""
        return self.gram.S.view(self.subset, None)

    @property
    def subset(self) -> Index | None:
        """`rows`, or None if they are all of the group's, as `Matrix.view` takes them."""
        return None if self.n_rows == len(self.gram) else self.rows

    def among(self, K: Matrix) -> Matrix:
        """The (n_rows, n_rows) part of a square matrix over all the samples of `gram`."""
        return K.view(self.subset, self.subset)

    def mapped(self, back: Matrix, z: Affine) -> Any:
        """The coefficients `back[:, rows] @ z`, for a map with a column for each sample."""
        return back.view(None, self.subset) @ z

    def sum(self, values: Any) -> Any:
        """From a value for each row to their sum for each task. It takes Affines and arrays."""
        return values.sum()

    def repeat(self, values: Any) -> Any:
        """From a value for each task, such as an intercept, to one for each of its rows."""
        return values

    @property
    def basis(self) -> Index:
        """The row in `gram` of each sample of the basis, or -1 if it has none."""
        return self.gram.basis

    @property
    def basis_y(self) -> Array:
        """The target of each sample of the basis, or 0 if it is not among the rows."""
        if self.gram.outside:
            raise InputError(
                "This method needs the labels of the columns' samples, but they are from outside "
                "the training set, or `max_support` chose them. Choose another method, or add "
                "those samples to the rows."
            )
        targets = np.zeros(len(self.gram))
        targets[self.rows] = self.y
        return targets[self.basis]

    @property
    def scale(self) -> float:
        """The typical size of the variation among the training set's similarities."""
        return self.gram.profile.spread

    @property
    def y_scale(self) -> float:
        """The standard deviation of the targets, less a few far ones. If they are constant, 1."""
        kept = inliers((self.y - np.median(self.y)) ** 2)
        return float(np.std(self.y if kept is None else self.y[kept])) or 1.0


def resolve(
    name: str,
    value: float | str,
    auto: Callable[[], float],
    *,
    infinite: bool = False,
    zero: bool = False,
) -> float:
    """The number that a positive parameter stands for.

    Parameters
    ----------
    name : str
        The parameter's name, for an error.
    value : float or str
        A number, "auto", or a multiple of that such as "4*auto".
    auto : callable
        Gives the automatic value. It is called only if it is needed.
    infinite, zero : bool, default=False
        Whether infinity, or zero, is allowed too.

    Returns
    -------
    float
    """
    if not isinstance(value, str):
        return 0.0 if zero and value == 0 else positive(name, value, infinite=infinite)
    if match := re.fullmatch(r"(?:(\d*\.?\d+(?:e[-+]?\d+)?) ?\* ?)?auto", value):
        return resolve(name, float(match[1] or 1) * auto(), auto, zero=zero)
    raise InputError(f'{name} must be a positive number, "auto" or e.g. "4*auto", not {value!r}.')


def multiples(*factors: float) -> list[str]:
    """A scale-free grid: these multiples of a parameter's automatic value, as `resolve` reads them.

    Parameters
    ----------
    *factors : float
        The multiples.

    Returns
    -------
    list of str
    """
    return ["auto" if factor == 1 else f"{factor:g}*auto" for factor in factors]
