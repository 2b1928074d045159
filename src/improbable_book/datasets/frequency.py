"""The frequency measures of the metaphor chapters: from wordfreq, and from the Pile."""

import math
from collections.abc import Iterable

import numpy as np
from wordfreq import word_frequency

from improbable_book.datasets.downloads import fetch_dataset

OOV_NLF = 19.9272  # Momen and Zarrieß's negative log frequency for a word that wordfreq lacks


def compute_nlf_human(words: Iterable[str], language: str = "en") -> np.ndarray:
    """Return the negative log frequency in nats of each of `words`, in wordfreq's `language`."""
    frequencies = (word_frequency(word, language) for word in words)
    return np.array([-math.log(frequency) if frequency else OOV_NLF for frequency in frequencies])


def load_pile_token_counts() -> np.ndarray:
    """Return each Pythia token id's count in 33.6 billion Pile tokens, shape (vocabulary,)."""
    return np.load(fetch_dataset("pile_counts")[0])[0].astype(np.int64)


def compute_pile_unigram_surprisal(
    sequences: list[np.ndarray], sample: bool = False
) -> list[float]:
    """Return the surprisal in nats of each sequence, by add-one smoothed Pile counts.

    Args:
        sequences: Arrays of Pythia's token ids.
        sample: Count the tokens in `sequences`, instead of downloading the Pile's counts.
    """
    counts = 1 + (np.bincount(np.concatenate(sequences)) if sample else load_pile_token_counts())
    surprisal = np.log(counts.sum() / counts)
    return [surprisal[token_ids].sum() for token_ids in sequences]
