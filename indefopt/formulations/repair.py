"""Repairs of the spectrum, each with the map that treats new samples as it treats training ones."""

from dataclasses import dataclass

import numpy as np

from indefopt.api import Dense, Gram, LowRank, Matrix, RowMap, one_of

REPAIRS = {
    "clip": "the kernel without its negative eigenvalues",
    "flip": "the kernel with its negative eigenvalues made positive (the Krein SVM)",
    "shift": "the kernel with its diagonal raised until no eigenvalue is negative",
    "square": "the kernel times its transpose",
    "none": "the matrix as it is, to a stationary point",
}
#: With more samples, one solve reads too few rows of a lazy kernel to repay storing it.
LAZY_FROM = 2000


@dataclass(frozen=True, eq=False)
class Repair:
    #: The (n, n) kernel to train on.
    K: Matrix
    #: The (n_basis, n) map: a sample with similarities k has the kernel row `k @ back`.
    back: RowMap


def repair(gram: Gram, name: str) -> Repair:
    """The repaired kernel, which all tasks and parameters on `gram` share."""
    one_of("spectrum", name, REPAIRS)
    if name != "square" and gram.symmetric and (name == "none" or gram.is_psd()):
        nothing = np.empty((len(gram), 0))
        kernel = gram.S if len(gram) <= LAZY_FROM else gram.at_hand
        return Repair(kernel, RowMap(nothing, nothing, usual=1.0))
    return gram.cached(("repair", name), lambda: _repair(gram, name))


def _repair(gram: Gram, name: str) -> Repair:
    if name == "square" and gram.landmarks is None:
        S = gram.dense(copies=2)
        return Repair(Dense(S @ S.T), RowMap(S.T))
    if name != "shift":
        return _multiplied(gram, name)
    shift = -gram.least_eigenvalue()
    plain = repair(gram, "none")
    if isinstance(plain.K, LowRank):
        return Repair(LowRank(plain.K.factor, plain.K.core, shift), plain.back)
    K = plain.K.dense().copy(order="K")
    K[np.diag_indices(len(K))] += shift
    return Repair(Dense(K, symmetric=True), plain.back)


def _multiplied(gram: Gram, name: str) -> Repair:
    """K = U diag(t * values) U' and back = lift diag(t) U', for the repair's multipliers t."""
    spectrum = gram.spectrum(signed=name not in ("flip", "square"))
    values, t = spectrum.values, spectrum.multipliers(name)
    # Where most multipliers are 1 or -1, start from that multiple of S and mend the other few.
    usual = 0.0
    if spectrum.is_own_lift and len(t) == len(gram):
        usual = max((0.0, 1.0, -1.0), key=lambda value: np.count_nonzero(t == value))
    other = t != usual
    U, change = spectrum.vectors(other), t[other] - usual
    # Rounding U does as much harm as rounding new similarities would: little, unless those have a
    # common part that dwarfs their spread.
    rough = spectrum.dtype == np.float32 and abs(values).max() < 30 * len(U) * gram.profile.spread
    back = RowMap(U if spectrum.is_own_lift else spectrum.lift(other), U, change, usual, rough)
    if gram.landmarks is not None:
        return Repair(LowRank(Dense(U), np.diag(change * values[other])), back)
    K = spectrum.gram(U, change * values[other])
    if usual:
        (np.add if usual > 0 else np.subtract)(K, gram.dense(), out=K)
    return Repair(Dense(K), back)
