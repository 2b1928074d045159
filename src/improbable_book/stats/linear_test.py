"""How much surprisal lowers the held-out squared error of a linear model of reading times."""

from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from helpers.analysis.partial import invert_gram
from improbable_book.stats.regression import compute_orthonormal_basis
from improbable_book.stats.resampling import bootstrap_pooled_means

CV_FOLD_COUNT, CV_REPEAT_COUNT = 10, 3
PLACEBO_BATCH_SIZE = 25
MIN_WORDS_PER_PUNCTUATION_COLUMN = 10


def count_preceding_punctuation(labels: pd.Series) -> np.ndarray:
    """Count the punctuation between each word and the previous one, even across sentences.

    Args:
        labels: The words in reading order, with their punctuation.

    Returns:
        An array of shape (words, columns): the total count, then the count of each character that
        precedes at least MIN_WORDS_PER_PUNCTUATION_COLUMN words. The coefficient of a rarer one
        could not be estimated in every training fold.
    """
    leading, trailing = (labels.str.extract(pattern)[0] for pattern in (r"^(\W*)", r"(\W*)$"))
    gaps = trailing.shift(fill_value="") + leading
    counts = pd.DataFrame(map(Counter, gaps)).fillna(0)
    is_frequent = (counts > 0).sum() >= MIN_WORDS_PER_PUNCTUATION_COLUMN
    return np.column_stack([gaps.str.len(), counts.loc[:, is_frequent]])


class LinearTest:
    """Least squares on a baseline, with and without the current and previous words' surprisal.

    The controls are the baseline, and indicators of sentence and clause boundaries, word length
    and punctuation. They include the punctuation before the word and before the previous word,
    because MCFIX's released surprisals include its cost.

    Args:
        words: The columns `context`, `target` and `label`, indexed by word id in reading order.
        rows: Observations, with the columns `nr_row` (the word id), `sentence` and `outcomes`.
        baseline: Predictors of `rows`.
        outcomes: Names of the columns to predict.

    Attributes:
        controls: An orthonormal basis of the controls, shape (rows, rank).
        splits: Training and test indices of repeated k-fold cross-validation, grouped by sentence.
    """

    def __init__(
        self, words: pd.DataFrame, rows: pd.DataFrame, baseline: pd.DataFrame, outcomes: list[str]
    ) -> None:
        self._words, self._rows, self._outcomes = words, rows, outcomes
        self._is_sentence_start = (words["context"] == "").to_numpy()
        self._word_indices = words.index.get_indexer(pd.Index(rows["nr_row"]))
        word_controls = self._build_word_controls()[self._word_indices]
        design = np.column_stack([baseline, word_controls]).astype(float)
        self.controls = compute_orthonormal_basis(design)
        self.splits = [
            split
            for repeat in range(CV_REPEAT_COUNT)
            for split in GroupKFold(CV_FOLD_COUNT, shuffle=True, random_state=repeat).split(
                rows, groups=rows["sentence"]
            )
        ]
        self._gram_inverses = [
            invert_gram(self.controls[train].T @ self.controls[train])[0]
            for train, _ in self.splits
        ]
        self._baseline_errors = self._compute_squared_errors(np.zeros((1, len(words))))[0]

    def build_surprisal_terms(self, surprisal: pd.Series) -> np.ndarray:
        """Return the current and previous words' `surprisal` for each row, shape (rows, 2).

        Missing values are replaced by the mean. The previous value is 0 at a sentence's start.
        """
        return self._stack_terms(self._impute_mean(surprisal)[None])[:, 0]

    def compute_gains(
        self, surprisals: Mapping[Hashable, pd.Series], n_resamples: int, seed: int
    ) -> pd.DataFrame:
        """Compute the percentage by which each model's surprisal lowers the held-out squared error.

        Args:
            surprisals: For each model, its surprisal by word id.
            n_resamples: Number of bootstrap resamples of the sentences.
            seed: Seed of the random generator.

        Returns:
            Shape (n_resamples + 1, models * outcomes). Row 0 is computed on the original sample.
        """
        values = np.stack(list(map(self._impute_mean, surprisals.values())))
        sentence_ids = self._rows["sentence"].to_numpy()

        def sum_by_sentence(errors: np.ndarray) -> pd.DataFrame:
            return pd.DataFrame(errors, columns=self._outcomes).groupby(sentence_ids).sum()

        baseline_sums = sum_by_sentence(self._baseline_errors)
        reductions = {
            model: baseline_sums - sum_by_sentence(errors)
            for model, errors in zip(surprisals, self._compute_squared_errors(values), strict=True)
        }
        numerators = pd.concat(reductions, axis=1)
        denominators = pd.concat(dict.fromkeys(reductions, baseline_sums), axis=1)
        return 100 * bootstrap_pooled_means(numerators, denominators, n_resamples, seed)

    def compute_placebo_gains(
        self, surprisal: pd.Series, strata: pd.Series, n_permutations: int, seed: int
    ) -> pd.DataFrame:
        """Compute the gains of random permutations of surprisal within strata.

        Args:
            surprisal: One model's surprisal by word id.
            strata: The stratum of each word, in the order of `words`.
            n_permutations: Number of permutations.
            seed: Seed of the random generator.

        Returns:
            Gains in percent, shape (n_permutations, outcomes).
        """
        rng = np.random.default_rng(seed)
        permuted = np.tile(self._impute_mean(surprisal), (n_permutations, 1))
        for word_indices in strata.groupby(strata).indices.values():
            permuted[:, word_indices] = rng.permuted(permuted[:, word_indices], axis=1)
        batches = np.array_split(permuted, -(-n_permutations // PLACEBO_BATCH_SIZE))
        error_sums = [self._compute_squared_errors(batch).sum(1) for batch in batches]
        error_ratios = np.concatenate(error_sums) / self._baseline_errors.sum(0)
        return pd.DataFrame(100 * (1 - error_ratios), columns=self._outcomes)

    def _build_word_controls(self) -> np.ndarray:
        """Return the boundary, length and punctuation controls, shape (words, columns)."""
        labels, target_lengths = self._words["label"], self._words["target"].str.len()
        is_clause_start = ~self._words["context"].str[-1:].str.isalnum().to_numpy(bool)
        start_flags = [self._is_sentence_start, is_clause_start]
        preceding = count_preceding_punctuation(labels)
        return np.column_stack(
            [
                *start_flags,
                *(np.roll(flags, -1) for flags in start_flags),  # sentence and clause ends
                pd.get_dummies(target_lengths.clip(upper=4)),
                pd.get_dummies((labels.str.len() - target_lengths).clip(0, 3)),  # punctuation count
                ~labels.str[:1].str.isalnum(),
                preceding,
                np.where(self._is_sentence_start[:, None], 0, np.roll(preceding, 1, axis=0)),
            ]
        )

    def _impute_mean(self, surprisal: pd.Series) -> np.ndarray:
        return surprisal.reindex(self._words.index).fillna(surprisal.mean()).to_numpy(float)

    def _stack_terms(self, values: np.ndarray) -> np.ndarray:
        """Map `values` of shape (models, words) to terms of shape (rows, models, 2)."""
        previous = np.where(self._is_sentence_start, 0, np.roll(values, 1, axis=1))
        return np.stack([values.T, previous.T], axis=2)[self._word_indices]

    def _compute_squared_errors(self, values: np.ndarray) -> np.ndarray:
        """Map `values` of shape (models, words) to held-out errors, (models, rows, outcomes).

        The errors are averaged over the repeats. The controls are partialled out once for all
        models. A fold's training cross-products are the totals minus those of its test rows.
        """
        times, model_count = self._rows[self._outcomes].to_numpy(float), len(values)
        variables = np.hstack([self._stack_terms(values).reshape(len(times), -1), times])
        errors = np.zeros((model_count, *times.shape))
        total_gram, total_cross_products = variables.T @ variables, self.controls.T @ variables
        x = np.arange(2 * model_count).reshape(model_count, 2)  # each model's columns
        y = slice(2 * model_count, None)  # the outcomes' columns
        for (_, test), gram_inverse in zip(self.splits, self._gram_inverses, strict=True):
            test_variables, test_controls = variables[test], self.controls[test]
            cross_products = total_cross_products - test_controls.T @ test_variables
            coefficients = gram_inverse @ cross_products
            gram = total_gram - test_variables.T @ test_variables - cross_products.T @ coefficients
            # This Gram matrix is not standardised, so `invert_gram`'s threshold does not apply.
            slopes = np.linalg.pinv(gram[x[:, :, None], x[:, None]]) @ gram[x, y]
            residuals = test_variables - test_controls @ coefficients
            predictions = residuals[:, x].swapaxes(0, 1) @ slopes
            errors[:, test] += (residuals[:, y] - predictions) ** 2 / CV_REPEAT_COUNT
        return errors
