"""The similarities that come with indefopt. Optional libraries load on first use."""

from indefopt.api import Similarity, hookimpl
from indefopt.similarities.histograms import KL, Intersection, Jaccard, MinCosine
from indefopt.similarities.matrices import Distance, EdgeWeight, Precomputed
from indefopt.similarities.strings import LCS, Edit, StringKernel
from indefopt.similarities.vectors import RBF, Cosine, Epanechnikov, Linear, Polynomial, Sigmoid

__all__ = [
    "KL",
    "LCS",
    "RBF",
    "Cosine",
    "Distance",
    "EdgeWeight",
    "Edit",
    "Epanechnikov",
    "Intersection",
    "Jaccard",
    "Linear",
    "MinCosine",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "StringKernel",
]


@hookimpl
def indefopt_similarities() -> dict[str, type[Similarity]]:
    return {
        "precomputed": Precomputed,
        "distance": Distance,
        "edge-weight": EdgeWeight,
        "rbf": RBF,
        "sigmoid": Sigmoid,
        "linear": Linear,
        "polynomial": Polynomial,
        "epanechnikov": Epanechnikov,
        "cosine": Cosine,
        "jaccard": Jaccard,
        "intersection": Intersection,
        "kl": KL,
        "min-cosine": MinCosine,
        "lcs": LCS,
        "edit": Edit,
        "string-kernel": StringKernel,
    }
