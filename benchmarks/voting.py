"""A peer's fitted model. It needs only NumPy, so a script that predicts imports no more."""

from typing import Any, NamedTuple

import numpy as np


class Voting(NamedTuple):
    """One linear rule on the raw similarities for each pair of classes, in LIBSVM's order."""

    #: Of shape (training samples, pairs). A positive score is a vote for the pair's first class.
    coef: Any
    intercept: Any
    #: None for regression, whose one score is the prediction.
    classes: Any

    def predict(self, S: Any) -> Any:
        scores = S @ self.coef + self.intercept
        if self.classes is None:
            return scores[:, 0]
        k = len(self.classes)
        winners = np.where(scores > 0, *np.triu_indices(k, 1)) + k * np.arange(len(S))[:, None]
        votes = np.bincount(winners.ravel(), minlength=k * len(S)).reshape(-1, k)
        return self.classes[votes.argmax(axis=1)]
