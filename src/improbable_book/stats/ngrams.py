"""N-gram language models with interpolated Kneser-Ney smoothing."""

from collections.abc import Sequence

import numpy as np

ALPHABET_SIZE = 2**16  # four symbols fit in a 64-bit key; the last symbol is the start padding
DISCOUNT = 0.75


def compute_kneser_ney_probabilities(
    train_texts: Sequence[np.ndarray], test_texts: Sequence[np.ndarray], order: int
) -> np.ndarray:
    """Compute each test symbol's probability under an interpolated Kneser-Ney model.

    The lowest order is interpolated with a uniform distribution, so unseen symbols have a nonzero
    probability.

    Args:
        train_texts: Training texts, each an array of integer symbols below 65,535.
        test_texts: Texts to score, in the same form.
        order: N-gram order, from 1 to 4.

    Returns:
        The probabilities for the concatenated `test_texts`, shape (n_test_symbols,).
    """
    ngrams, counts = np.unique(_encode_ngrams(train_texts, order), return_counts=True)
    count_tables = [(ngrams, counts)]
    for length in range(order - 1, 0, -1):
        # Lower orders use continuation counts: the number of distinct preceding symbols.
        count_tables.insert(
            0, np.unique(_extract_suffixes(count_tables[0][0], length), return_counts=True)
        )

    test_ngrams = _encode_ngrams(test_texts, order)
    probabilities = np.full(len(test_ngrams), 1 / (ALPHABET_SIZE - 1))
    for length, (ngrams, counts) in enumerate(count_tables, start=1):
        queries = _extract_suffixes(test_ngrams, length)
        context_keys = queries - queries % np.uint64(ALPHABET_SIZE)
        start = np.searchsorted(ngrams, context_keys)
        stop = np.searchsorted(ngrams, context_keys + np.uint64(ALPHABET_SIZE - 1))
        cumulative_counts = np.append(0, counts.cumsum())
        context_counts = cumulative_counts[stop] - cumulative_counts[start]
        successor_counts = stop - start
        indices = np.searchsorted(ngrams, queries).clip(max=len(ngrams) - 1)
        discounted_counts = np.where(ngrams[indices] == queries, counts[indices] - DISCOUNT, 0)
        interpolated = (
            discounted_counts + DISCOUNT * successor_counts * probabilities
        ) / np.maximum(context_counts, 1)
        probabilities = np.where(context_counts > 0, interpolated, probabilities)
    return probabilities


def sum_suffix_surprisal(
    probabilities: np.ndarray, texts: Sequence[np.ndarray], suffix_lengths: Sequence[int]
) -> np.ndarray:
    """Sum the surprisal of the last symbols of each text.

    Args:
        probabilities: The probability of each symbol of the concatenated `texts`.
        texts: Arrays of symbols.
        suffix_lengths: For each text, the number of final symbols to sum over.

    Returns:
        Surprisal in bits, shape (n_texts,).
    """
    cumulative_bits = np.append(0, -np.log2(probabilities).cumsum())
    end_offsets = np.cumsum(list(map(len, texts)))
    return cumulative_bits[end_offsets] - cumulative_bits[end_offsets - np.array(suffix_lengths)]


def _encode_ngrams(texts: Sequence[np.ndarray], order: int) -> np.ndarray:
    """Pack each symbol of `texts` and its `order - 1` predecessors into a uint64 key."""
    padding = np.full(order - 1, ALPHABET_SIZE - 1)
    symbols = np.concatenate([part for text in texts for part in (padding, text)]).astype(np.uint64)
    keys = np.zeros(len(symbols), dtype=np.uint64)
    for lag in range(order):
        keys += np.roll(symbols, lag) * np.uint64(ALPHABET_SIZE**lag)
    return keys[symbols != ALPHABET_SIZE - 1]


def _extract_suffixes(ngrams: np.ndarray, length: int) -> np.ndarray:
    return ngrams & np.uint64(ALPHABET_SIZE**length - 1)


def encode_characters(text: str) -> np.ndarray:
    """Return the UTF-16 code units of `text` as symbols. A code point above U+FFFF takes two."""
    return np.frombuffer(text.encode("utf-16-le"), dtype="<u2")
