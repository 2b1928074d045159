"""Held-out log-likelihoods of linear regressions, from one Gram matrix for each fold."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from helpers.analysis.partial import MIN_VARIANCE, partial_out
from helpers.analysis.stepwise import MIN_RESIDUAL_DF, Control, Grouping, remove_intercepts
from helpers.errors import Parameter, UserError

FOLD_COUNT = 10


def assign_folds(items: pd.Series, text_ids: np.ndarray) -> np.ndarray:
    """Return each row's fold. Items are assigned round-robin, in the order of their lowest text id.

    The folds therefore need no seed, and do not depend on the order of the rows.
    """
    lowest_ids = pd.Series(text_ids).groupby(items.to_numpy()).transform("min")
    return pd.factorize(lowest_ids, sort=True, use_na_sentinel=False)[0] % FOLD_COUNT


def compute_held_out_gains(
    data: pd.DataFrame,
    controls: Sequence[Control],
    predictors: Sequence[np.ndarray],
    grouping: Grouping,
    folds: np.ndarray,
) -> np.ndarray:
    """Return each row's gain in held-out Gaussian log-likelihood, of shape (rows, models).

    Args:
        data: Has the column `outcome`, and one for each control.
        controls: The baseline's predictors.
        predictors: The columns that each model adds to the baseline, of shape (rows, lags).
        grouping: Its intercepts are regressed out of all columns first.
        folds: Each row's fold index. The other folds give its coefficients and residual variance.
    """
    blocks = [data[["outcome"]].to_numpy(float), np.ones((len(data), 1))]
    blocks += [control.build_basis(data) for control in controls]
    baseline_width = sum(block.shape[1] for block in blocks)
    offsets = baseline_width + np.cumsum([0, *(block.shape[1] for block in predictors)])
    design = np.empty((len(data), offsets[-1]), order="F")
    np.concatenate([*blocks, *predictors], axis=1, out=design)
    del blocks
    design /= [column.std() or 1 for column in design.T]
    remove_intercepts(design, list(grouping.intercepts.values()))
    design[:, 1] = 1
    baseline = np.arange(baseline_width)
    regressions = [baseline, *(np.r_[baseline, start:end] for start, end in pairwise(offsets))]

    total_gram, gains = design.T @ design, np.empty((len(data), len(predictors)))
    for fold in range(folds.max() + 1):
        held_out = design[folds == fold]
        gram = (total_gram - held_out.T @ held_out) / (len(design) - len(held_out))
        weights, variances = np.zeros((len(gram), len(regressions))), np.empty(len(regressions))
        for index, columns in enumerate(regressions):
            residual_gram, coefficients, rank = partial_out(gram[np.ix_(columns, columns)], 1)
            weights[columns, index] = np.r_[1, -coefficients[:, 0]]
            variances[index] = residual_gram[0, 0]
            if variances[index] < MIN_VARIANCE or grouping.stimulus_df - rank < MIN_RESIDUAL_DF:
                raise UserError(
                    f"A regression with {rank} coefficients leaves too little variation in the "
                    f"outcome of {data['stimulus'].nunique():,} stimuli. Use more stimuli, or "
                    "fewer ",
                    Parameter("covariates"),
                    ".",
                )
        log_likelihoods = -(np.log(variances) + (held_out @ weights) ** 2 / variances) / 2
        gains[folds == fold] = log_likelihoods[:, 1:] - log_likelihoods[:, :1]
    return gains
