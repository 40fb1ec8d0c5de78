"""The routes to a Spectrum: dense, deflated, singular values, and from some columns alone."""

from collections.abc import Callable

import numpy as np

from indefopt.base.arrays import EPS, Array, Index
from indefopt.base.lapack import tridiagonal_eigenpairs
from indefopt.base.resources import require_memory, scipy_blas
from indefopt.gram.spectrum import Precision, Spectrum, columns_of
from indefopt.model.matrix import Matrix, pieces

LARGE = 800  # From this size on, deflation and single precision pay.
SINGLE = float(np.finfo(np.float32).eps)


def of_symmetric(K: Array, precision: Precision) -> Spectrum:
    """All eigenpairs of K.

    In a large matrix, those that stand out are found first, in double precision. If anything is
    left, it is decomposed in single precision, whose error is then relative to that remainder
    and not to the largest eigenvalue.
    """
    n = len(K)
    if n >= LARGE:
        values, V, rest = _outstanding(K)
        remainder = K - (V * values) @ V.T
        if np.linalg.norm(remainder) <= n * EPS * np.abs(values).max(initial=0):
            order = np.argsort(-values)
            return Spectrum(precision.cut(values[order], n), V[:, order])
        # An eigenvalue close to rounding error would lose its sign in single precision.
        if not precision.double and rest > 0:
            return _deflated(remainder, values, V, rest, precision)
    values, U = np.linalg.eigh(K)
    return Spectrum(precision.cut(values[::-1], n), np.ascontiguousarray(U[:, ::-1]))


def block_lanczos(
    times: Callable[[Array], Array], start: Array, depth: int, noise: float = 0
) -> tuple[Array, Array]:
    """Orthonormal rows Q that span `depth` blocks of a Krylov space of a symmetric K, and QK.

    `times` multiplies a block of rows by K, and `start` is the first block. A relative `noise`
    keeps the basis growing where K has a low rank.
    """
    (width, n), block, rng = start.shape, start, np.random.default_rng(1)
    Q, KQ = np.empty((2, width * depth, n))
    for at in range(0, len(Q), width):
        if noise:
            block = block + noise * (np.abs(block).max() or 1) * rng.standard_normal(block.shape)
        for _ in range(2):
            block = np.linalg.qr((block - block @ Q[:at].T @ Q[:at]).T)[0].T
        Q[at : at + width] = block
        KQ[at : at + width] = block = times(block)
    return Q, KQ


def _outstanding(K: Array) -> tuple[Array, Array, float]:
    """The eigenpairs on which a short block Lanczos run converges, and the size of the next."""
    n = len(K)
    start = np.random.default_rng(0).standard_normal((n // 80 + 8, n)) @ K
    Q, KQ = block_lanczos(lambda block: block @ K, start, depth=6)
    values, E = np.linalg.eigh(Q @ KQ.T)
    order = np.argsort(-np.abs(values))
    values, E = values[order], E[:, order]
    V = E.T @ Q
    errors = np.linalg.norm(E.T @ KQ - values[:, None] * V, axis=1)
    errors += np.abs(np.linalg.norm(V, axis=1) - 1) * abs(values[0])
    # Keep the most pairs whose errors are all below the rounding error of what would be left.
    floor = n * EPS * abs(values[0]) / 8
    good = np.maximum.accumulate(errors[:-1]) <= np.maximum(SINGLE * np.abs(values[1:]), floor)
    kept = np.count_nonzero(good & (np.abs(values[:-1]) > floor))
    return values[:kept], V[:kept].T, float(abs(values[kept]))


def _deflated(R: Array, known: Array, V: Array, size: float, precision: Precision) -> Spectrum:
    """Add to the `known` eigenpairs those of the remainder R, whose norm is about `size`."""
    n, k = V.shape
    # V's directions are parked above R's spectrum, so that they mix with none of its own.
    single = np.multiply(R, 1 / size, out=np.empty((n, n), np.float32), casting="unsafe")
    parked = 2 * V.astype(np.float32)
    single += parked @ parked.T
    with scipy_blas(n):
        small, Z, tau = tridiagonal_eigenpairs(reflectors := single.T)
    small = small[: n - k].astype(np.float64)
    values = np.concatenate([np.where(np.abs(small) > 2 * SINGLE, small * size, 0), known])
    order = np.argsort(-values)
    U, ready = np.empty((n, n), order="F"), order >= n - k
    U[:, ready] = V[:, order[ready] - (n - k)]

    def vectors(at: Index) -> Array:
        """Undo the tridiagonalisation for these eigenvectors only: clip needs under half."""
        if len(new := at[~ready[at]]):
            W = _reflected(reflectors, tau, Z[:, order[new]]).astype(np.float64)
            U[:, new], ready[new] = W - V @ (V.T @ W), True
        return columns_of(U, at)

    return Spectrum(precision.cut(values[order], n), vectors, dtype=np.float32)


def _reflected(reflectors: Array, tau: Array, Z: Array) -> Array:
    """QZ for the Q of ?sytrd. Blocks of 192 make it twice as quick as ?ormtr, which uses 32."""
    Z = np.ascontiguousarray(Z)
    for start in reversed(range(0, len(tau), 192)):
        scales = tau[start : start + 192]
        Y = np.tril(reflectors[start + 1 :, start : start + len(scales)], -1)
        np.fill_diagonal(Y, 1)
        # The block is I - Y T Y', with T = (I + diag(tau) triu(Y'Y, 1))^-1 diag(tau).
        inverse = np.eye(len(scales)) + scales[:, None] * np.triu(Y.T @ Y, 1)
        T = np.linalg.solve(inverse, np.diag(scales)).astype(np.float32)
        Z[start + 1 :] -= Y @ (T @ (Y.T @ Z[start + 1 :]))
    return Z


def of_asymmetric(S: Array, precision: Precision) -> Spectrum:
    """With S = P diag(s) Q': the kernel P diag(+-s) P', signed by whether p and q agree.

    For a symmetric S this is its eigendecomposition. Unlike (S + S')/2, it can be reached from
    a sample's row alone, which is all that a new sample brings.
    """
    P, s, Qt = np.linalg.svd(S)
    signs = np.where(np.einsum("ij,ji->j", P, Qt) < -1e-9, -1.0, 1.0)
    order = np.argsort(-signs * s)
    return Spectrum(
        precision.cut((signs * s)[order], len(S)), P[:, order], (Qt.T * signs)[:, order]
    )


def nystrom(S: Matrix, landmarks: Spectrum, precision: Precision) -> Spectrum:
    """The spectrum that the similarities S of all samples to the landmarks approximate.

    An indefinite block has eigenvalues near zero by chance, and their inverses would swamp the
    rest, so only its larger half is used.
    """
    size = np.abs(landmarks.values)
    kept = size > 0
    if (landmarks.values < 0).any():
        kept[np.argsort(-size)[(S.shape[1] + 1) // 2 :]] = False
    W, signs = landmarks.lift(kept) / np.sqrt(size[kept]), np.sign(landmarks.values[kept])
    L, V, root = _factored(S, W)
    R = root[:, None] * V.T  # L = QR, with Q = L V / root.
    values, E = np.linalg.eigh(R * signs @ R.T)
    values, E = values[::-1], E[:, ::-1]
    U, lift = _times_in_place(L, V / root @ E), W * signs @ R.T @ E
    return Spectrum(precision.cut(values, len(values)), U, lift)


def of_columns(S: Matrix, precision: Precision) -> Spectrum:
    """For the similarities S = P diag(s) Q' to r outside samples: the kernel P diag(s) P'.

    If those samples are drawn like the n training samples, SS' is about r / n times the square of
    the training matrix. So, scaled back, this kernel is about that matrix, flipped.
    """
    L, Q, s = _factored(S, None)
    Q, s, unit = Q[:, ::-1], s[::-1], np.sqrt(S.shape[0] / S.shape[1])
    return Spectrum(precision.cut(unit * s, len(s)), _times_in_place(L, Q / s), unit * Q)


def _factored(S: Matrix, W: Array | None) -> tuple[Array, Array, Array]:
    """L = SW, or S without W, with its right singular vectors and values, ascending."""
    n, columns = S.shape[0], np.arange(S.shape[1])
    width = len(columns) if W is None else W.shape[1]
    require_memory(9.0 * n * width, f"{S.shape[1]:,} landmarks", "Use fewer landmarks.")
    L = np.empty((n, width))

    def fill(rows: Index) -> None:
        block = S.take(rows, columns)
        L[rows[0] : rows[-1] + 1] = block if W is None else block @ W

    S.map(fill, pieces(np.arange(n), 1024))
    squares, V = np.linalg.eigh(L.T @ L)
    live = squares > 1e-12 * squares.max(initial=0)
    return L, V[:, live], np.sqrt(squares[live])


def _times_in_place(L: Array, M: Array) -> Array:
    """LM, written over L, for an M that has no more columns than rows."""
    for start in range(0, len(L), 4096):
        L[start : start + 4096, : M.shape[1]] = L[start : start + 4096] @ M
    return L[:, : M.shape[1]]
