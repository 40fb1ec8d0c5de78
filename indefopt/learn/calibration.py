"""Calibrate a classifier's probabilities on folds."""

from dataclasses import replace

import numpy as np

from indefopt.base.arrays import Index
from indefopt.base.errors import InputError
from indefopt.data.fold import Fold
from indefopt.learn.base import Learn
from indefopt.learn.probability import Evidence, calibrated
from indefopt.train.model import FittedModel
from indefopt.train.parallel import over_folds
from indefopt.train.splits import make_splits
from indefopt.train.trainer import Trainer


def with_probabilities(
    model: FittedModel, learn: Learn, trainer: Trainer, fold: Fold
) -> FittedModel:
    """`model`, calibrated on the held-out scores of what `learn` makes of five parts of `fold`."""
    targets, decoder = trainer.targets, model.decoder

    def held_out(timed: Trainer, inner: Fold, held: Index) -> list[Evidence]:
        part = learn(timed, inner)
        return [
            Evidence.of(decoder, scores - part.decoder.shift, targets.labels(rows))
            for rows, scores in part.held_out_in_pieces(inner, held)
        ]

    splits = make_splits(5, targets, fold.rows, trainer.seed)
    splits = [s for s in splits if len(np.unique(targets.y[s[0]])) == len(decoder.classes)]
    try:
        by_fold = over_folds(trainer, splits, held_out)
    except InputError as error:
        context = "Probabilities are calibrated on folds, and in one: "
        raise InputError(context, *error.args) from error
    decoder = calibrated(decoder, [piece for pieces in by_fold for piece in pieces])
    slopes = np.asarray(decoder.slopes)
    if np.ptp(targets.weights(fold.rows) / targets.sample_weight[fold.rows]) > 1e-9:
        # Class weights move the decision away from even odds on purpose, as a shift does.
        shift = decoder.shift - decoder.offsets / slopes[0]
        decoder = replace(decoder, shift=shift, offsets=0.0)
    return replace(model, decoder=decoder)
