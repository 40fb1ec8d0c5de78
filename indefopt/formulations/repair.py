"""Repairs of the spectrum, each with the map that treats new samples as it treats training ones."""

from dataclasses import dataclass

import numpy as np

from indefopt.api import Array, Dense, Gram, Index, LowRank, Matrix, one_of

REPAIRS = {
    "clip": "the kernel without its negative eigenvalues",
    "flip": "the kernel with its negative eigenvalues made positive (the Krein SVM)",
    "shift": "the kernel with its diagonal raised until no eigenvalue is negative",
    "square": "the kernel times its transpose",
    "none": "the matrix as it is, to a stationary point",
}


class RowMap(Matrix):
    """usual * I + left right', kept in that form."""

    def __init__(self, usual: float, left: Array, right: Array) -> None:
        self.usual, self.left, self.right = usual, left, right
        self.shape = (len(left), len(right))

    def take(self, rows: Index, columns: Index) -> Array:
        return self.left[rows] @ self.right[columns].T + self.usual * (rows[:, None] == columns)

    def dot(self, x: Array) -> Array:
        return self.left @ (x @ self.right) + (self.usual * x if self.usual else 0)

    def applied(self, rows: Array) -> Array:
        """rows @ self."""
        return rows @ self.left @ self.right.T + (self.usual * rows if self.usual else 0)


@dataclass(frozen=True, eq=False)
class Repair:
    #: The (n, n) kernel to train on.
    K: Matrix
    #: The (n_basis, n) map: a sample with similarities k has the kernel row `k @ back`.
    back: RowMap | Dense


def repair(gram: Gram, name: str) -> Repair:
    """The repaired kernel. Only the latest is kept, as a search goes through them in turn."""
    one_of("spectrum", name, REPAIRS)
    held = gram.cached("repair", dict[str, Repair])
    if name not in held:
        held.clear()
        held[name] = _repair(gram, name)
    return held[name]


def _repair(gram: Gram, name: str) -> Repair:
    identity = RowMap(1.0, *np.empty((2, len(gram), 0)))
    if name == "square" and gram.landmarks is None:
        S = gram.dense(copies=2)
        return Repair(Dense(S @ S.T), Dense(S.T))
    if gram.symmetric and (name == "none" or gram.is_psd()):
        return Repair(gram.S, identity)
    if name != "shift":
        return _multiplied(gram, name)
    shift = -gram.least_eigenvalue()
    plain = _repair(gram, "none")
    if isinstance(plain.K, LowRank):
        return Repair(LowRank(plain.K.factor, plain.K.core, shift), plain.back)
    K = plain.K.dense().copy(order="K")
    K[np.diag_indices(len(K))] += shift
    return Repair(Dense(K, symmetric=True), plain.back)


def multipliers(name: str, values: Array) -> Array:
    """What a repair other than shift multiplies each eigenvalue by."""
    return {
        "clip": 1.0 * (values > 0),
        "flip": np.sign(values),
        "square": values,
        "none": 1.0 * (values != 0),
    }[name]


def _multiplied(gram: Gram, name: str) -> Repair:
    """K = U diag(t * values) U' and back = lift diag(t) U', for the repair's multipliers t."""
    spectrum = gram.spectrum()
    values = spectrum.values
    t = multipliers(name, values)
    # Where most multipliers are 1 or -1, start from that multiple of S and mend the other few.
    usual = 0.0
    if spectrum.is_own_lift and len(t) == len(gram):
        usual = max((0.0, 1.0, -1.0), key=lambda value: np.count_nonzero(t == value))
    other = t != usual
    U, change = spectrum.vectors(other), t[other] - usual
    back = RowMap(usual, spectrum.lift(other) * change, U)
    if gram.landmarks is not None:
        return Repair(LowRank(Dense(U), np.diag(change * values[other])), back)
    K = spectrum.gram(U, change * values[other])
    if usual:
        (np.add if usual > 0 else np.subtract)(K, gram.dense(), out=K)
    return Repair(Dense(K), back)
