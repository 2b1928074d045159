"""Model-independent features of a span: its position in the text, and its previous word."""

import numpy as np
import pandas as pd
import regex

from helpers.tables.stimuli.spans import count_unspaced_letters

_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")
_TRAILING_PUNCTUATION = regex.compile(r"\p{P}\Z", regex.REVERSE)
SENTENCE_END = regex.compile(r"""[.!?…。！？؟।][\p{Pe}\p{Pf}"'“]*\Z""", regex.REVERSE)
_ABBREVIATION = regex.compile(r"(?:Mr|Mrs|Ms|Dr|Prof|St|\p{Lu})\.")


def _make_span_table(texts: list[str], spans: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(spans, columns=["text_id", "start", "end"])
    words = [texts[index][start:end] for index, start, end in zip(*spans.T.tolist(), strict=True)]
    return table.assign(word=pd.Series(words, dtype=object))


def describe_words(texts: list[str], spans: np.ndarray) -> pd.DataFrame:
    """Compute the position features of words or regions.

    Args:
        texts: The texts.
        spans: Text index, start and end of every word, in order. Shape (n_words, 3).

    Returns:
        A row for each span. `previous` is the previous word's row, or -1. Spans of only
        punctuation have missing positions, and are no span's previous word.
    """
    table = _make_span_table(texts, spans)
    codes, types = pd.factorize(table["word"])

    def broadcast(type_values: list) -> np.ndarray:
        return np.array(type_values, dtype=int)[codes]

    is_word = broadcast([bool(_ALPHANUMERIC.search(word)) for word in types]) > 0
    is_final = broadcast(
        [bool(SENTENCE_END.match(word)) and not _ABBREVIATION.fullmatch(word) for word in types]
    )
    is_punctuated = broadcast([bool(_TRAILING_PUNCTUATION.match(word)) for word in types])
    word_counts = broadcast([len(word.split()) for word in types])[is_word]
    is_lowercase = broadcast([word[:1].islower() for word in types])[is_word] > 0

    # A punctuation span is attributed to the preceding word of the same text.
    word_rows, text_ids = np.flatnonzero(is_word), spans[:, 0]
    word_text_ids = np.append(text_ids[word_rows], -1)
    word_indices = is_word.cumsum() - 1
    has_word = (word_indices >= 0) & (word_text_ids[word_indices] == text_ids)

    def reduce_by_word(flags: np.ndarray) -> np.ndarray:
        return np.bincount(word_indices[has_word], flags[has_word], len(word_rows)) > 0

    starts_text = np.diff(text_ids[word_rows], prepend=-1) != 0
    ends_sentence = np.roll(starts_text, -1)
    ends_sentence |= reduce_by_word(is_final) & ~np.roll(is_lowercase, -1)

    def count_positions(is_start: np.ndarray) -> np.ndarray:
        offsets = word_counts.cumsum() - word_counts
        return offsets - np.maximum.accumulate(np.where(is_start, offsets, 0)) + 1

    features = {
        "position_in_text": count_positions(starts_text),
        "position_in_sentence": count_positions(np.roll(ends_sentence, 1)),
        "ends_sentence": ends_sentence,
        "before_punctuation": reduce_by_word(is_punctuated),
    }
    table = table.join(pd.DataFrame(features, index=word_rows).astype("Int64"))
    previous = word_indices - is_word
    has_previous = (previous >= 0) & (word_text_ids[previous] == text_ids)
    return table.assign(previous=np.where(has_previous, np.append(word_rows, -1)[previous], -1))


def describe_targets(texts: list[str], spans: np.ndarray, words: pd.DataFrame) -> pd.DataFrame:
    """Compute the position features of targets, from the words that they start and end in.

    Args:
        texts: The texts.
        spans: Text index, start and end of each target. Shape (n_targets, 3).
        words: The result of `describe_words` for `texts`.

    Returns:
        A row for each target, with the columns of `words`.
    """
    table = _make_span_table(texts, spans)
    stride = 1 + max(map(len, texts))
    starts = words["text_id"].to_numpy() * stride + words["start"].to_numpy()
    ends = words["text_id"].to_numpy() * stride + words["end"].to_numpy()
    first = words.iloc[np.searchsorted(ends, spans[:, 0] * stride + spans[:, 1], side="right")]
    last = words.iloc[np.searchsorted(starts, spans[:, 0] * stride + spans[:, 2]) - 1]
    # In unspaced text, a position counts characters.
    letter_offsets, suffixes = [], []
    for (index, start, end), word_start, word_end in zip(
        spans, first["start"], last["end"], strict=True
    ):
        letter_offsets.append(
            count_unspaced_letters(texts[index][max(word_start, start - 1000) : start])
        )
        suffixes.append(texts[index][end : min(word_end, end + 20)])
    ends_mid_word = np.array([bool(_ALPHANUMERIC.search(s)) for s in suffixes], dtype=bool)
    is_punctuated = np.array([bool(_TRAILING_PUNCTUATION.match(s[:1])) for s in suffixes], int)
    return table.assign(
        position_in_text=first["position_in_text"].array + letter_offsets,
        position_in_sentence=first["position_in_sentence"].array + letter_offsets,
        ends_sentence=last["ends_sentence"].where(~ends_mid_word, 0).array,
        before_punctuation=last["before_punctuation"].mask(ends_mid_word, is_punctuated).array,
        previous=first["previous"].to_numpy(),
    )
