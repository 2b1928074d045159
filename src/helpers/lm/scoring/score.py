"""Surprisal and entropy of words, spans and texts: argument validation and the result tables."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import UserError, is_integer
from helpers.lm.checks import check_text, to_text_iterable
from helpers.lm.fast import with_inference_state
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.offsets import MEASURES, ScoringOptions, score_offsets
from helpers.lm.scoring.surprisal import get_token_ids
from helpers.lm.tokens import Text
from helpers.text import get_separator, is_blank, normalise_text, trim_span

# Keyword arguments with which `score_spans` follows the published method.
PUBLISHED_OPTIONS: dict[str, Any] = {"correction": "space", "verbatim": True}


def score_words(
    lm: LanguageModel,
    texts: str | Iterable[str | Sequence[str]],
    measures: str | Sequence[str] = ("surprisal",),
    unit: str = "bits",
    correction: bool | str = True,
    cache: bool = True,
    sep: str = " ",
    *,
    verbatim: bool = False,
) -> pd.DataFrame:
    """Score every word of every text. Texts are scored independently.

    Args:
        lm: The result of `load_model`.
        texts: Strings, which are split at whitespace, or lists of words.
        measures: Any of "surprisal", "entropy_before", "entropy_after" and "entropy_reduction".
        unit: "bits" or "nats".
        correction: Whether to apply the published word-boundary correction.
        cache: Whether to read and write the disk cache.
        sep: The whitespace that joins a list of words. With "", each is tokenised separately.
        verbatim: Score the characters as given, without normalising Unicode, spaces and quotes.

    Returns:
        A row for each word: text_id, word, start, end, n_tokens, the measures, and scoring_note,
        which is empty unless the value is missing or covers more than the word.
    """
    options = ScoringOptions(measures, unit, correction, cache, verbatim).with_space_correction()
    if not isinstance(sep, str) or sep.strip():
        raise UserError(f"sep must be whitespace or empty, not {sep!r}.")
    inputs: list[Text] = []
    words: list[str] = []
    word_counts, offsets = [], [np.empty((0, 2), dtype=np.int64)]
    for index, text in enumerate(to_text_iterable(texts, "texts")):
        model_input, text_words, word_offsets = _split_words(text, sep, f"Text {index}", verbatim)
        inputs.append(model_input)
        words += text_words
        word_counts.append(len(text_words))
        offsets.append(word_offsets)
    text_indices = np.repeat(np.arange(len(inputs)), word_counts)
    spans = np.column_stack([text_indices, np.concatenate(offsets)])
    columns = {"text_id": spans[:, 0], "word": pd.array(words, dtype="str")}
    columns |= {"start": spans[:, 1], "end": spans[:, 2]}
    return pd.DataFrame(columns | score_offsets(lm, inputs, spans, options))


def score_spans(
    lm: LanguageModel,
    table: pd.DataFrame,
    measures: str | Sequence[str] = ("surprisal",),
    unit: str = "bits",
    correction: bool | str = True,
    cache: bool = True,
    *,
    verbatim: bool = False,
) -> pd.DataFrame:
    """Score `text[start:end]` in each row of `table`, given the text before it.

    Args:
        lm: The result of `load_model`.
        table: Has the columns text, start and end.
        measures: Any of "surprisal", "entropy_before", "entropy_after" and "entropy_reduction".
        unit: "bits" or "nats".
        correction: With True, the value of a span that ends a word is independent of what follows
            it. With "space", the published correction, it is not. False sums the tokens' values.
        cache: Whether to read and write the disk cache.
        verbatim: Score the characters as given, without normalising Unicode, spaces and quotes.

    Returns:
        A copy of `table` with n_tokens, the measures and scoring_note added.
    """
    options = ScoringOptions(measures, unit, correction, cache, verbatim)
    texts, spans = _read_spans(table, verbatim)
    added_columns = ["n_tokens", *options.measures, "scoring_note"]
    if conflicts := [name for name in added_columns if name in table]:
        raise UserError(f"table already has {', '.join(conflicts)}. Rename or drop each first.")
    return table.assign(**score_offsets(lm, texts, spans, options))


@with_inference_state
def score_texts(
    lm: LanguageModel,
    texts: str | Iterable[str],
    context: str | Iterable[str | None] | None = None,
    *,
    unit: str = "bits",
    correction: bool | str = True,
    cache: bool = True,
    verbatim: bool = False,
) -> pd.DataFrame:
    """Score each text as a whole. Its surprisal is the sum over its words in `score_words`.

    Args:
        lm: The result of `load_model`.
        texts: The strings to score.
        context: Text that the model reads first, unscored: one for all texts, or one for each.
        unit: "bits" or "nats".
        correction: Whether to apply the published word-boundary correction.
        cache: Whether to read and write the disk cache.
        verbatim: Score the characters as given, without normalising Unicode, spaces and quotes.

    Returns:
        A row for each text: text_id, text, n_tokens, surprisal and scoring_note.
    """
    options = ScoringOptions("surprisal", unit, correction, cache, verbatim).with_space_correction()
    texts = list(to_text_iterable(texts, "texts"))
    is_shared = context is None or isinstance(context, str)
    contexts: list[Any] = (
        [context] * len(texts) if is_shared else list(to_text_iterable(context, "context"))
    )
    if len(contexts) != len(texts):
        raise UserError(
            f"There are {len(texts):,} texts, but {len(contexts):,} contexts. "
            "context must be one string, or have one entry for each text."
        )
    inputs: list[Text] = []
    spans = []
    for index, (prefix, text) in enumerate(zip(contexts, texts, strict=True)):
        prefix = "" if pd.isna(prefix) is True else prefix
        check_text(prefix, f"Context {index}")
        check_text(text, f"Text {index}")
        inputs.append(_prepend_context(prefix, text, verbatim))
        length = sum(map(len, inputs[-1])) if isinstance(inputs[-1], tuple) else len(inputs[-1])
        if not is_blank(text):
            spans.append((index, *np.add(trim_span(text, 0, len(text)), length - len(text))))
    table = score_sentence_spans(
        lm, inputs, np.array(spans, dtype=np.int64).reshape(-1, 3), options
    )
    table = table.set_axis([index for index, *_ in spans]).reindex(range(len(texts)))
    table = table.fillna({"n_tokens": 0, "scoring_note": "empty"}).astype({"n_tokens": int})
    table.insert(0, "text", texts)
    return table.rename_axis("text_id").reset_index()


def _prepend_context(context: str, text: str, verbatim: bool) -> Text:
    """Join `context` and `text`. In an unspaced script, the two are tokenised separately."""
    if is_blank(context):
        return text
    if verbatim and (context[-1].isspace() or text[:1].isspace()):
        return context + text
    if get_separator(context, text) or context.isascii():
        return context.rstrip() + get_separator(context, text) + text
    return context.rstrip(), text


def score_sentence_spans(
    lm: LanguageModel, texts: list[Text], spans: np.ndarray, options: ScoringOptions
) -> pd.DataFrame:
    """Score spans that cover whole sentences.

    If `lm` has no start token, a text's first token has no probability and is omitted from the sum.

    Args:
        lm: The model.
        texts: The texts, before normalisation.
        spans: Shape (spans, 3): a text index, a start offset and an end offset.
        options: The measures, and how to compute them.

    Returns:
        A row for each span: n_tokens, the measures and scoring_note.
    """
    table = pd.DataFrame(score_offsets(lm, texts, spans, options))
    rows = table.index[table["scoring_note"] == "no context"]
    if not len(rows):
        return table
    unscored_texts = [texts[index] for index in spans[rows, 0]]
    strings = [text if isinstance(text, str) else "".join(text) for text in unscored_texts]
    strings = [text.rstrip() if options.verbatim else normalise_text(text) for text in strings]
    first_token_ends = [tokens[0, 2] for tokens in lm.vocabulary.encode(list(strings))]
    suffixes = np.column_stack([np.arange(len(rows)), first_token_ends, list(map(len, strings))])
    has_suffix = suffixes[:, 1] < suffixes[:, 2]
    scores = pd.DataFrame(score_offsets(lm, list(strings), suffixes[has_suffix], options))
    scores.loc[scores["surprisal"].notna(), "scoring_note"] = "first token left out"
    table.loc[rows[has_suffix]] = scores.set_axis(rows[has_suffix])
    return table


@with_inference_state
def score_targets(
    lm: LanguageModel, contexts: Iterable[str], targets: Iterable[str], cache: bool = True
) -> pd.DataFrame:
    """Score targets in an unspaced script verbatim, each tokenised separately from its context.

    Args:
        lm: The model.
        contexts: The text before each target.
        targets: The strings to score.
        cache: Whether to read and write the disk cache.

    Returns:
        A row for each target: n_tokens, every measure in bits, scoring_note, and splits_differ,
        which is true if tokenising the context and the target together gives other tokens.
    """
    pairs = list(zip(contexts, targets, strict=True))
    texts: list[Text] = [tuple(filter(None, pair)) for pair in pairs]
    spans = np.array([(i, len(c), len(c + t)) for i, (c, t) in enumerate(pairs)])
    separate, joint = lm.vocabulary.encode(texts), lm.vocabulary.encode([c + t for c, t in pairs])
    differs = [not np.array_equal(a[:, 0], b[:, 0]) for a, b in zip(separate, joint, strict=True)]
    scores = score_offsets(
        lm, texts, spans, ScoringOptions(MEASURES, "bits", False, cache, verbatim=True)
    )
    return pd.DataFrame(scores | {"splits_differ": differs})


def get_span_token_ids(lm: LanguageModel, table: pd.DataFrame) -> list[np.ndarray]:
    """Return the token ids of `lm` for each span of `table`, which has text, start and end.

    They are the tokens that `score_spans` sums over with `correction="space", verbatim=True`.
    """
    return get_token_ids(lm, *_read_spans(table, verbatim=True))


def _read_spans(table: pd.DataFrame, verbatim: bool) -> tuple[list[Text], np.ndarray]:
    """Return the unique texts of `table`, and its validated spans, shape (rows, 3)."""
    required = ["text", "start", "end"]
    if not isinstance(table, pd.DataFrame) or any(list(table).count(c) != 1 for c in required):
        actual = list(table) if isinstance(table, pd.DataFrame) else type(table)
        raise UserError(
            f"table must be a DataFrame with one column each of text, start, end, not {actual}."
        )
    # A dict hashes a string once, however many rows share it. pandas rehashes it for each row.
    index_by_text: dict[Text, int] = {}
    spans = np.empty((len(table), 3), dtype=np.int64)
    columns = (table.index, table["text"], table["start"].tolist(), table["end"].tolist())
    for row, (label, text, start, end) in enumerate(zip(*columns, strict=True)):
        if not isinstance(text, str) or text not in index_by_text:
            check_text(text, f"Row {label}")
            index_by_text[text] = len(index_by_text)
        spans[row] = index_by_text[text], *_validate_span(text, start, end, label, verbatim)
    return list(index_by_text), spans


def _validate_span(
    text: str, start: Any, end: Any, label: object, verbatim: bool
) -> tuple[int, int]:
    """Return the span's offsets without leading and trailing whitespace, or raise UserError."""
    if not (is_integer(start) and is_integer(end)):
        raise UserError(f"Row {label}: start and end must be integers, not {start!r} and {end!r}.")
    start, end = int(start), int(end)
    if not 0 <= start < end <= len(text):
        raise UserError(
            f"Row {label}: the span {start} to {end} is empty, reversed or out of range. "
            f"It needs 0 <= start < end <= {len(text)}, the length of its text."
        )
    if _is_empty(text[start:end], verbatim):
        raise UserError(f"Row {label}: the span {start} to {end} contains only whitespace.")
    return trim_span(text, start, end)


def _is_empty(word: str, verbatim: bool) -> bool:
    return not word.strip() if verbatim else is_blank(word)


def _split_words(
    text: Any, sep: str, label: str, verbatim: bool
) -> tuple[Text, list[str], np.ndarray]:
    """Return the input to tokenise, its words, and their offsets, shape (words, 2)."""
    if not isinstance(
        text, list | tuple | np.ndarray | pd.Series | pd.api.extensions.ExtensionArray
    ):
        check_text(text, label)
        offsets = np.fromiter((m.span() for m in re.finditer(r"\S+", text)), (np.int64, 2))
        words = text.split()
        if text.isascii():
            return text, words, offsets
        nonempty = [index for index, word in enumerate(words) if not _is_empty(word, verbatim)]
        return text, [words[index] for index in nonempty], offsets[nonempty]
    for index, word in enumerate(text):
        if not isinstance(word, str) or _is_empty(word, verbatim):
            raise UserError(f"{label}, word {index} is {word!r:.60}, not a word.")
    # Whitespace around a word would become a separate token and change the adjacent scores.
    words = [word.strip() for word in text]
    joined = sep.join(words)
    check_text(joined, label)
    starts = accumulate((len(word) + len(sep) for word in words), initial=0)
    spans = ((start, start + len(word)) for start, word in zip(starts, words, strict=False))
    return joined if sep else tuple(words), list(text), np.fromiter(spans, (np.int64, 2))
