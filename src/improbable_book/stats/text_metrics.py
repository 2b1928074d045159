"""Diversity and repetition in texts, each a list of token ids (Holtzman et al. 2020)."""

from collections.abc import Sequence

import numpy as np

from helpers.errors import UserError

type Texts = Sequence[Sequence[int]]


def _index_ngrams(texts: Texts, max_order: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each order up to `max_order`, every n-gram's type id and text index."""
    tokens = np.unique(
        np.concatenate([np.asarray(text, dtype=int) for text in texts]), return_inverse=True
    )[1]
    text_ids = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    ngram_ids, starts, by_order = tokens, np.arange(len(tokens)), [(tokens, text_ids)]
    for n in range(1, max_order):
        is_within_text = np.append(text_ids, [-1] * n)[starts + n] == text_ids[starts]
        starts = starts[is_within_text]
        ngram_ids = np.unique(
            ngram_ids[is_within_text] * len(tokens) + tokens[starts + n], return_inverse=True
        )[1]
        by_order.append((ngram_ids, text_ids[starts]))
    return by_order


class SelfBleu:
    """Sentence BLEU-4 of each text against all the others, with NLTK's smoothing method 1.

    A text's n-gram count is clipped to the maximum in any other text. That changes only the count
    that is itself the maximum, which becomes the second largest, so one sort serves all pairs.

    Args:
        texts: At least two sequences of token ids.
    """

    def __init__(self, texts: Texts) -> None:
        if len(texts) < 2:
            raise UserError(f"Self-BLEU needs at least two texts, but texts has {len(texts)}.")
        self.lengths = np.array([len(text) for text in texts])
        self.ngram_counts = []
        for ngram_ids, text_ids in _index_ngrams(texts, 4):
            pair_keys, counts = np.unique(ngram_ids * len(texts) + text_ids, return_counts=True)
            type_ids, text_ids = np.divmod(pair_keys, len(texts))
            # An n-gram that occurs in only one text never matches.
            shared_indices = np.flatnonzero(np.bincount(type_ids)[type_ids] > 1)
            order = shared_indices[np.lexsort((-counts[shared_indices], type_ids[shared_indices]))]
            self.ngram_counts.append((type_ids[order], text_ids[order], counts[order]))

    def compute_scores(self, text_indices: np.ndarray | None = None) -> np.ndarray:
        """Score each text of a subset, with the rest of the subset as its references.

        Args:
            text_indices: Indices of the subset, shape (n_selected,). Defaults to all texts.

        Returns:
            The BLEU scores, shape (n_selected,).
        """
        text_indices = np.arange(len(self.lengths)) if text_indices is None else text_indices
        is_included = np.bincount(text_indices, minlength=len(self.lengths)) > 0
        matches = []
        for columns in self.ngram_counts:
            type_ids, text_ids, counts = (column[is_included[columns[1]]] for column in columns)
            is_maximum = np.diff(type_ids, prepend=-1) != 0
            next_counts = np.append(np.where(is_maximum, 0, counts), 0)[1:]
            clipped = np.where(is_maximum, next_counts, counts)
            matches.append(np.bincount(text_ids, clipped, len(self.lengths))[text_indices])
        lengths = self.lengths[text_indices]
        totals = np.maximum(lengths - np.arange(4)[:, None], 1)
        precision = np.exp(np.log(np.maximum(matches, 0.1) / totals).mean(0))
        reference_lengths = _find_closest_reference_lengths(lengths)
        brevity_penalty = np.exp(np.minimum(1 - reference_lengths / np.maximum(lengths, 1), 0))
        return np.where(matches[0] > 0, precision * brevity_penalty, 0)

    def compute_mean_score(self, text_indices: np.ndarray | None = None) -> float:
        """Return the mean score of the first 1,000 `text_indices`, as in Holtzman et al."""
        return float(self.compute_scores(text_indices)[:1000].mean())


def _find_closest_reference_lengths(lengths: np.ndarray) -> np.ndarray:
    """Return the closest other value to each of `lengths`, preferring the shorter on a tie."""
    sorted_lengths = np.concatenate([[-np.inf], np.sort(lengths), [np.inf]])
    indices = np.searchsorted(sorted_lengths, lengths)
    below, above = sorted_lengths[indices - 1], sorted_lengths[indices + 1]
    return np.where(lengths - below <= above - lengths, below, above)


def compute_distinct_n(texts: Texts, max_order: int = 4) -> list[float]:
    """Return distinct-n, the n-gram type-token ratio of `texts`, for n = 1 to `max_order`."""
    return [
        (ngram_ids.max(initial=-1) + 1) / max(len(ngram_ids), 1)
        for ngram_ids, _ in _index_ngrams(texts, max_order)
    ]


def fit_zipf_coefficient(tokens: np.ndarray) -> float:
    """Return the negative least-squares slope of log count on log rank.

    The fit uses the 5,000 most frequent types in `tokens`, an array of token ids of shape
    (n_tokens,). The result is NaN if there are fewer than two types.
    """
    counts = np.bincount(tokens)
    top_counts = np.sort(counts[counts > 0])[::-1][:5000]
    if len(top_counts) < 2:
        return np.nan
    return -np.polyfit(np.log(np.arange(1, len(top_counts) + 1)), np.log(top_counts), 1)[0]


def _count_suffix_repetitions(tokens: Sequence[int]) -> np.ndarray:
    """Count the consecutive final occurrences of each suffix of 1 to 90 `tokens`, shape (90,)."""
    reversed_tokens, suffix_lengths = np.asarray(tokens, dtype=int)[::-1], np.arange(1, 91)
    shifted = np.append(reversed_tokens, [-1] * 91)[
        suffix_lengths[:, None] + np.arange(len(reversed_tokens) + 1)
    ]
    return 1 + (shifted != np.append(reversed_tokens, -2)).argmax(1) // suffix_lengths


def ends_in_repetition(tokens: Sequence[int]) -> bool:
    """Return whether `tokens` ends in a repetition, by the rule in Holtzman et al.'s code.

    The most repeated suffix must occur more than 50 times, or have at least 3 tokens and occur at
    least twice.
    """
    repetition_counts = _count_suffix_repetitions(tokens)
    return bool(
        repetition_counts.max() > 50
        or (repetition_counts.max() > 1 and repetition_counts.argmax() >= 2)
    )


def ends_in_repetition_by_paper_rule(tokens: Sequence[int]) -> bool:
    """Return whether `tokens` ends in a repetition, by the rule in Holtzman et al.'s paper.

    A suffix of at least 2 tokens must occur at least 3 times consecutively.
    """
    return bool((_count_suffix_repetitions(tokens)[1:] >= 3).any())
