"""The native QP solver and the spectrum repairs against NumPy and scikit-learn."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import data, peers
from benchmarks.harness import Race, race, report, timed
from indefopt import SpectrumSVC


def smo() -> None:
    def races() -> Iterator[Race]:
        for problem in data.available(("magic-rbf", "gauss-rbf")):
            for m in (500, 2000, 5000, 10_000):
                K, y = data.matrix(problem, m)
                for C in (1, 16, 256):
                    peer, z = timed(partial(peers.svc(C).fit, K, y)), np.zeros(m)
                    z[peer.value.support_] = peer.value.dual_coef_[0]
                    gap = min(peers.relative_gap(K, y, z, C), 1e-3)
                    ours, default = (
                        timed(partial(SpectrumSVC(C, "none", tol=tol).fit, K, y)).seconds
                        for tol in (gap, None)
                    )
                    note = f"gap {gap:.0e}; {peer.seconds / default:.1f}x at 1e-6"
                    yield Race(f"{problem}, m={m}, C={C}", ours, peer.seconds, note)

    report("SVM on a PSD matrix, to the gap that SVC reaches", "SVC", races())


def repairs() -> None:
    def races(spectra: dict[str, str]) -> Iterator[Race]:
        for problem in data.available(spectra):
            (S, y), name = data.matrix(problem, 4000), spectra[problem]
            ours, peer = SpectrumSVC(1, name), peers.repaired_svc(name)
            yield race(
                f"{problem}, m={len(y)}, {name}", partial(ours.fit, S, y), partial(peer.fit, S, y)
            )

    problems = ("magic-sigmoid", "digits", "letter-l1", "splice")
    report(
        "Clip and flip, m = 4,000", "eigh + SVC", races(dict(zip(problems, ("clip", "flip") * 2)))
    )
    report("Shift, m = 4,000", "eigh + SVC", races(dict.fromkeys(problems[::3], "shift")))


PARTS = (smo, repairs)
