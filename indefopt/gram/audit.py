"""Refuse training matrices that would give a wrong model in silence."""

import numpy as np

from indefopt.base.arrays import Array
from indefopt.base.errors import InputError
from indefopt.gram.profile import Profile, evenly
from indefopt.model.matrix import Matrix
from indefopt.model.stored import Sparse


def audit_similarities(S: Matrix, profile: Profile, of_function: bool = False) -> None:
    """Refuse an empty triangle, and distances. A function's author needs other advice."""
    anyway = "To take it as it is, use Precomputed(check=False) (--set similarity.check=false)."
    remedy = 'Set similarity="distance" (--similarity distance).'
    if of_function:
        anyway = "To take it as it is, subclass indefopt.api.Similarity."
        remedy = (
            "Return a similarity, such as np.exp(-(d / scale) ** 2), or subclass "
            "indefopt.api.Dissimilarity, which converts distances."
        )
    if not profile.symmetric:
        require_both_triangles(S, anyway)
    if looks_like_distance(S):
        raise InputError(
            "The matrix looks like distances: its diagonal is zero, and samples that are alike "
            f"have small values. {remedy} {anyway}"
        )


def audit_distances(D: Matrix, profile: Profile) -> None:
    if isinstance(D, Sparse):
        raise InputError(
            "A sparse matrix cannot hold distances, since an absent pair would be at distance 0. "
            "Fill in the absent pairs, or pass similarities."
        )
    if not profile.symmetric:
        require_both_triangles(D)
    part = _sample(D, 300)
    if part.min() < -1e-6 * np.abs(part).max() or part.diagonal().mean() > 1.001 * part.mean():
        raise InputError(
            "The matrix does not look like distances: it has negative values, or its diagonal is "
            'above its other entries. For similarities set similarity="precomputed".'
        )


def require_both_triangles(S: Matrix, anyway: str = "") -> None:
    """Refuse an asymmetric matrix that holds only zeros on one side of its diagonal."""
    empty = empty_triangle(S)
    if empty:
        raise InputError(
            f"The {empty} triangle of the matrix is empty: it holds only zeros. Fill it in, for "
            f"example with S + S.T - np.diag(S.diagonal()). {anyway}"
        )


def empty_triangle(S: Matrix) -> str | None:
    empty = {"upper": True, "lower": True}
    for rows in [None] if isinstance(S, Sparse) else S.strips():
        if rows is None:
            i, j = S.sparse().nonzero()
        else:
            i, j = np.nonzero(S.take(rows, np.arange(S.shape[1])))
            i = rows[i]
        empty = {
            "upper": empty["upper"] and not (j > i).any(),
            "lower": empty["lower"] and not (j < i).any(),
        }
        if not any(empty.values()):
            return None
    return None if all(empty.values()) else max(empty, key=empty.__getitem__)


def looks_like_distance(S: Matrix) -> bool:
    """Whether S has a zero diagonal, few other zeros, and a spectrum that leans negative.

    With the diagonal's own effect taken out, a centred similarity is dominated by positive
    eigenvalues and a centred distance by negative ones. That tells a graph from a metric.
    """
    for size in (8, 300):  # Nearly every similarity is told by a glance at its diagonal.
        part = _sample(S, size)
        noise = 1e-3 * np.abs(part).mean()
        if np.abs(part.diagonal()).max() > noise or part.min() < -noise:
            return False
    n = len(part)
    if n < 4 or np.count_nonzero(part > noise) < 0.7 * n * (n - 1):
        return False
    part = (part + part.T) / 2
    np.fill_diagonal(part, part.sum() / (n * (n - 1)))
    part -= part.mean(axis=0)
    part -= part.mean(axis=1, keepdims=True)
    # For independent entries the left side is of the order of 2.5 / n^1.5 times the norm cubed.
    return bool(np.vdot(part @ part, part) < -min(8 / n**1.5, 0.1) * np.linalg.norm(part) ** 3)


def _sample(S: Matrix, size: int) -> Array:
    chosen = evenly(S.shape[0], size)
    return S.take(chosen, chosen)
