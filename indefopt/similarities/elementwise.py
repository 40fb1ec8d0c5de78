"""Fused passes that turn a block of inner products into similarities, in place.

The C library's exp and tanh take one value at a time. These are plain arithmetic, which LLVM
turns into vector instructions; they are right to a few units in the last place.
"""

from math import factorial, log

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from indefopt.api import Array, compiled

_LOG2_E = 1 / log(2)
# (2**r - 1) / r for |r| <= 1/2, to 1e-16: its Taylor series, shortened in Chebyshev's basis.
_TAYLOR = Polynomial([log(2) ** n / factorial(n) for n in range(1, 16)])
_C = tuple(_TAYLOR.convert([-0.5, 0.5], Chebyshev).cutdeg(10).convert(kind=Polynomial).coef)


@compiled
def _split(t: float) -> tuple[float, float]:
    """2**t as power * (1 + rest). The power is 0 where 2**t would be subnormal."""
    t = -1023.0 if t < -1023.0 else t
    whole = np.rint(t)
    r = t - whole
    # Even and odd terms are summed apart, which halves the chain of dependent operations.
    s = r * r
    even = _C[0] + s * (_C[2] + s * (_C[4] + s * (_C[6] + s * (_C[8] + s * _C[10]))))
    odd = _C[1] + s * (_C[3] + s * (_C[5] + s * (_C[7] + s * _C[9])))
    # Adding 2**52 leaves the biased exponent in the low bits, from where it is shifted into place.
    bits = np.float64(whole + (2.0**52 + 1023)).view(np.int64) << 52
    return np.int64(bits).view(np.float64), r * (even + r * odd)


@compiled
def gaussian(G: Array, a: Array, b: Array, gamma: float) -> None:
    """exp(-gamma * d^2), where d^2 = a[i] + b[j] - 2 G[i, j]."""
    rate = -gamma * _LOG2_E
    for i in range(G.shape[0]):
        row, own = G[i], a[i]
        for j in range(len(row)):
            t = rate * (own + b[j] - 2.0 * row[j])
            power, rest = _split(0.0 if t > 0.0 else t)
            row[j] = power + power * rest


@compiled
def parabola(G: Array, a: Array, b: Array, gamma: float) -> None:
    """max(0, 1 - gamma * d^2), where d^2 = a[i] + b[j] - 2 G[i, j]."""
    for i in range(G.shape[0]):
        row, own = G[i], a[i]
        for j in range(len(row)):
            value = 1.0 - gamma * (own + b[j] - 2.0 * row[j])
            row[j] = 0.0 if value < 0.0 else 1.0 if value > 1.0 else value


@compiled
def tanh(G: Array, gamma: float, coef0: float) -> None:
    """tanh(gamma * G + coef0), by way of expm1, which keeps small values accurate."""
    values = G.reshape(-1)
    for j in range(len(values)):
        x = gamma * values[j] + coef0
        power, rest = _split(-2.0 * _LOG2_E * abs(x))
        expm1 = rest if power == 1.0 else power * rest + (power - 1.0)
        values[j] = np.copysign(expm1 / (2.0 + expm1), x)


@compiled
def polynomial(G: Array, gamma: float, coef0: float, degree: int) -> None:
    """(gamma * G + coef0) ** degree."""
    base = np.empty(G.shape[1])
    for i in range(G.shape[0]):
        row = G[i]
        for j in range(len(row)):
            row[j] = base[j] = gamma * row[j] + coef0
        for _ in range(degree - 1):
            for j in range(len(row)):
                row[j] *= base[j]


@compiled
def over_norms(G: Array, a: Array, b: Array) -> None:
    """G[i, j] / sqrt(a[i] * b[j]). An empty sample is like another empty one, and nothing else."""
    inverse = np.where(b > 0.0, 1.0 / np.sqrt(b), 0.0)
    for i in range(G.shape[0]):
        row, own = G[i], 1.0 / np.sqrt(a[i])
        if a[i] == 0.0:
            for j in range(len(row)):
                row[j] = b[j] == 0.0
        else:
            for j in range(len(row)):
                row[j] *= own * inverse[j]


@compiled
def over_union(G: Array, a: Array, b: Array) -> None:
    """G[i, j] / (a[i] + b[j] - G[i, j]), and 1 for two empty samples."""
    for i in range(G.shape[0]):
        row, own = G[i], a[i]
        for j in range(len(row)):
            union = own + b[j] - row[j]
            row[j] = 1.0 if union <= row[j] else row[j] / union
