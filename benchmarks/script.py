"""The command line's peer: `script.py fit|search|predict KIND DATA.csv MODEL`, without indefopt."""

import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def similarities(kind: str, A: Any, B: Any) -> Any:
    if kind == "strings":
        from rapidfuzz import distance, process

        return process.cdist(A, B, scorer=distance.LCSseq.normalized_similarity, dtype=np.float64)
    if kind == "series":
        from dtaidistance import dtw
        from scipy.spatial.distance import squareform

        block = None if A is B else ((0, len(A)), (len(A), len(A) + len(B)))
        both = np.ascontiguousarray(A if A is B else np.vstack([A, B]))
        D = dtw.distance_matrix_fast(both, compact=True, parallel=False, window=4, block=block)
        return np.exp(-((squareform(D) if A is B else np.reshape(D, (len(A), -1))) ** 2) / 500)
    if kind == "precomputed":
        return A
    G, unit = A @ B.T, np.mean(B**2) * B.shape[1]
    if kind == "vectors":
        return np.tanh(G / unit - 1)
    squares = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * G
    return np.tanh(G / unit - 1) + np.exp(-squares / unit)


def main(step: str, kind: str, data: str, file: str) -> None:
    table = pd.read_csv(data)
    y = table.pop("label")
    X = table["text"].tolist() if kind == "strings" else table.to_numpy()
    if step == "predict":
        model, known = pickle.loads(Path(file).read_bytes())
        pd.DataFrame({"label": model.predict(similarities(kind, X, known))}).to_csv(sys.stdout)
        return
    from benchmarks.peers import FoldedSVC, FoldedSVR

    model = FoldedSVR() if y.dtype.kind == "f" else FoldedSVC()
    if step == "search":
        from sklearn.model_selection import GridSearchCV

        model = GridSearchCV(model, {"C": [0.3, 1, 3]}, cv=2)
    model.fit(similarities(kind, X, X), y)
    rule = getattr(model, "best_estimator_", model).rule_
    Path(file).write_bytes(pickle.dumps((rule, None if kind == "precomputed" else X)))


if __name__ == "__main__":
    main(*sys.argv[1:])
