"""The synthetic data of the shipped studies.

In each plane problem a point is uniform on [-1, 1]^2, its class is the side of a curve, and a
share `noise` of the labels is flipped. The Bayes error is therefore exactly `noise`.
"""

import numpy as np

from indefopt.io import Dataset

SHAPES = {
    "line": lambda u, v: v > 0.6 * u,
    "disc": lambda u, v: np.hypot(u, v) < 0.8,
    "wave": lambda u, v: v > 0.5 * np.sin(2 * np.pi * u),
    "cross": lambda u, v: u * v > 0,
    "ring": lambda u, v: abs(np.hypot(u, v) - 0.65) < 0.25,
    "spiral": lambda u, v: np.sin(np.arctan2(v, u) + 2 * np.pi * np.hypot(u, v)) > 0,
}


def plane(n_samples, random_state, shape, noise):
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, (n_samples, 2))
    flipped = rng.permutation(n_samples) < round(noise * n_samples)
    return X, (SHAPES[shape](*X.T) ^ flipped).astype(int)


def synth(n_samples, random_state, variance, eta):
    """Gu and Guo's three Gaussians, under a linear kernel with symmetric noise.

    The noise has the deviation eta / sqrt(24). That gives the spectra that the slides list, and
    their stated N(0, eta) does not.
    """
    rng = np.random.default_rng(random_state)
    y = np.arange(n_samples) % 3
    means = np.array([[-3, 3], [3, -3], [3 * np.sqrt(3), 3 * np.sqrt(3)]])
    X = rng.normal(means[y], np.sqrt(variance))
    Z = rng.uniform(-eta / 2, eta / 2, (n_samples, n_samples))
    return Dataset(X @ X.T + (Z + Z.T) / 2, y, kind="similarity")
