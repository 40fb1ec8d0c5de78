"""Each similarity beside the same matrix from its library, called by hand on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from indefopt import similarities as sim
from indefopt.api import Array

Case = tuple[str, Callable[[], object], Callable[[], object]]


def cases() -> Iterator[Case]:
    """(name, ours, by hand). Ours starts from raw samples; run both under a limit of one thread."""
    for family in (_vectors, _histograms, _strings, _alignment, _series, _transport):
        yield from family(np.random.default_rng(0))


def _vectors(rng: np.random.Generator) -> Iterator[Case]:
    from sklearn.metrics import pairwise

    A, B = rng.normal(size=(2, 5000, 50))

    def epanechnikov() -> Array:
        S = pairwise.euclidean_distances(A, B, squared=True)
        S *= -0.005
        S += 1
        return np.maximum(S, 0, out=S)

    for name, ours, theirs in [
        ("rbf", sim.RBF(0.02), partial(pairwise.rbf_kernel, gamma=0.02)),
        ("sigmoid", sim.Sigmoid(0.02), partial(pairwise.sigmoid_kernel, gamma=0.02, coef0=-1)),
        ("polynomial", sim.Polynomial(0.02, 1, 2), partial(pairwise.polynomial_kernel, degree=2)),
    ]:
        yield name, partial(ours, A, B), partial(theirs, A, B)
    yield "epanechnikov", partial(sim.Epanechnikov(0.005), A, B), epanechnikov
    U, V = rng.normal(size=(2, 4000, 200))
    yield "linear", partial(sim.Linear(), U, V), lambda: U @ V.T
    yield "cosine", partial(sim.Cosine(), U, V), partial(pairwise.cosine_similarity, U, V)
    W = sparse.random_array((7000, 5000), density=0.01, format="csr", rng=rng)
    yield "cosine, sparse", partial(sim.Cosine(), W), partial(pairwise.cosine_similarity, W)
    X = U[:2000]
    yield "metric", partial(sim.Metric("cityblock"), X), lambda: squareform(pdist(X, "cityblock"))


def _histograms(rng: np.random.Generator) -> Iterator[Case]:
    H = rng.dirichlet(np.ones(256), 3000)
    X = H[:1800]

    def overlaps(X: Array) -> Array:
        sums = X.sum(axis=1)
        return (sums[:, None] + sums - squareform(pdist(X, "cityblock"))) / 2

    def jaccard() -> Array:
        apart = squareform(pdist(X, "braycurtis"))
        return (1 - apart) / (1 + apart)

    def min_cosine() -> Array:
        norms = np.linalg.norm(X, axis=1)
        return overlaps(X**2) / np.outer(norms, norms)

    def kl() -> Array:
        cross = H @ np.log(H).T
        one_way = cross.diagonal()[:, None] - cross
        return np.maximum(0, 1 - 0.1 * (one_way + one_way.T))

    yield "intersection", partial(sim.Intersection(), X), partial(overlaps, X)
    yield "jaccard", partial(sim.Jaccard(), X), jaccard
    yield "min-cosine", partial(sim.MinCosine(), X), min_cosine
    yield "kl", partial(sim.KL(pseudocount=0), H), kl


def _words(rng: np.random.Generator, letters: str, n: int, length: int) -> list[str]:
    return ["".join(word) for word in rng.choice(list(letters), (n, length))]


def _strings(rng: np.random.Generator) -> Iterator[Case]:
    from rapidfuzz import distance, process
    from sklearn.feature_extraction.text import TfidfVectorizer

    genes = _words(rng, "ACGT", 4000, 60)
    for name, ours, scorer, X in [
        ("lcs", sim.LCS(), distance.LCSseq.normalized_similarity, genes),
        ("edit", sim.Edit(), distance.Levenshtein.distance, genes[:2000]),
    ]:
        yield name, partial(ours, X), partial(process.cdist, X, X, scorer=scorer, dtype=np.float64)

    def spectrum() -> Array:
        counter = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), use_idf=False)
        counts = counter.fit_transform(genes).toarray()
        return counts @ counts.T

    yield "string-kernel", partial(sim.StringKernel(), genes), spectrum


def _alignment(rng: np.random.Generator) -> Iterator[Case]:
    import pyopal

    X = _words(rng, "ARNDCQEGHILKMFPSTWYV", 300, 150)

    def by_hand() -> Array:
        aligner = pyopal.Aligner("BLOSUM62", gap_open=11, gap_extend=1)
        database, S = pyopal.Database(X, aligner.alphabet), np.empty((len(X), len(X)))
        for i, query in enumerate(X):
            S[i, i:] = S[i:, i] = [hit.score for hit in aligner.align(query, database, start=i)]
        return S / np.sqrt(np.outer(S.diagonal(), S.diagonal()))

    yield "smith-waterman", partial(sim.SmithWaterman(), X), by_hand


def _series(rng: np.random.Generator) -> Iterator[Case]:
    from dtaidistance import dtw

    def by_hand(X: Array, window: int | None) -> Array:
        return squareform(dtw.distance_matrix_fast(X, compact=True, parallel=False, window=window))

    X = rng.normal(size=(180, 100)).cumsum(axis=1)
    yield "dtw", partial(sim.DTW(), X[:80]), partial(by_hand, X[:80], None)
    yield "dtw, window", partial(sim.DTW(10), X), partial(by_hand, X, 11)


def _transport(rng: np.random.Generator) -> Iterator[Case]:
    import ot

    X, mass = rng.normal(size=(36, 40, 2)), np.full(40, 1 / 40)

    def by_hand() -> Array:
        return squareform([ot.emd2(mass, mass, cdist(x, y)) for x, y in combinations(X, 2)])

    yield "wasserstein", partial(sim.Wasserstein(), X), by_hand
