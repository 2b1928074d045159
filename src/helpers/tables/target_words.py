"""Search for words that fill a frame within ranges of surprisal, frequency and length."""

import math
import warnings
from collections.abc import Iterable, Iterator
from itertools import batched
from numbers import Real
from typing import Any

import pandas as pd

from helpers.errors import UserError, validate_integer
from helpers.frequency import LANGUAGES, get_word_lengths, get_zipf_frequencies, list_words
from helpers.lm.checks import check_text, to_text_iterable
from helpers.lm.fast import with_inference_state
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.lower_bounds import SurprisalBounds
from helpers.lm.scoring.offsets import NATS_PER_UNIT, ScoringOptions
from helpers.lm.scoring.score import score_spans
from helpers.tables.stimuli.targets import split_frame
from helpers.text import is_blank, normalise_text

MAX_SCORED_CANDIDATES = 20_000
_BATCH_SIZE = 512
_ROUNDING_MARGIN = 0.1  # in nats: a bound and a score come from batches that round differently
_COLUMNS = ["word", "surprisal", "zipf_frequency", "length", "n_tokens", "text", "start", "end"]

type Range = tuple[float, float]


@with_inference_state
def find_target_words(
    lm: LanguageModel,
    frame: str,
    surprisal: Range | None = None,
    zipf_frequency: Range | None = None,
    length: Range | None = None,
    k: int = 20,
    *,
    language: str = "en",
    candidates: Iterable[str] | None = None,
    unit: str = "bits",
) -> pd.DataFrame:
    """Find the first `k` candidates that fill `frame` within all three ranges.

    Args:
        lm: The result of `load_model`.
        frame: A sentence with one blank, such as "___", or an opening that the word follows.
        surprisal: The lowest and highest surprisal, inclusive, or None for any.
        zipf_frequency: The same for the Zipf frequency.
        length: The same for the number of letters.
        k: The maximum number of words to return.
        language: The code of the frequency list.
        candidates: The words to try, in order. By default the words of the frequency list, most
            frequent first, in lower case or capitalised at the start of `frame`.
        unit: "bits" or "nats".

    Returns:
        A row for each word: word, surprisal, zipf_frequency, length, n_tokens, and the text, start
        and end for which `score_spans` gives that surprisal.
    """
    k, nats_per_unit = validate_integer("k", k, 1), NATS_PER_UNIT[ScoringOptions(unit=unit).unit]
    surprisal = _validate_range("surprisal", surprisal)
    zipf_frequency = _validate_range("zipf_frequency", zipf_frequency)
    length = _validate_range("length", length)
    if language not in LANGUAGES:
        raise UserError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}.")
    prefix, suffix = _validate_frame(lm, frame, language)
    if candidates is None:
        candidates = list_words(language, *zipf_frequency)
        candidates = map(str.capitalize, candidates) if is_blank(prefix) else candidates
    bounds = SurprisalBounds(
        lm, normalise_text(prefix + "a")[:-1], normalise_text("a" + suffix)[1:]
    )
    max_bound = surprisal[1] * nats_per_unit + _ROUNDING_MARGIN

    matches, scored_count = [], 0
    for words in _filter_candidates(candidates, language, zipf_frequency, length):
        words = words[bounds.find_feasible(list(map(normalise_text, words["word"])), max_bound)]
        if words.empty:
            continue
        spans = words.assign(text=prefix + words["word"] + suffix, start=len(prefix))
        spans["end"] = len(prefix) + words["word"].str.len()
        scores = score_spans(lm, spans, unit=unit, cache=False)
        matches += scores[scores["surprisal"].between(*surprisal)].to_dict("records")
        scored_count += len(words)
        if len(matches) >= k:
            break
        if scored_count >= MAX_SCORED_CANDIDATES:
            message = f"The search stopped after scoring {scored_count:,} candidates, with "
            warnings.warn(f"{message}{len(matches)} in surprisal={surprisal}.", stacklevel=2)
            break
    return pd.DataFrame(matches[:k], columns=_COLUMNS)


def _validate_range(name: str, value: Any) -> Range:
    if value is None:
        return -math.inf, math.inf
    limits: list[Any] = list(value) if pd.api.types.is_list_like(value) else []
    is_pair = len(limits) == 2 and all(isinstance(limit, Real) for limit in limits)
    if not is_pair or not limits[0] <= limits[1]:
        raise UserError(f"{name} must be two numbers, the lower first, not {value!r}.")
    return limits[0], limits[1]


def _validate_frame(lm: LanguageModel, frame: str, language: str) -> list[str]:
    """Return the text before and the text after the blank of `frame`."""
    check_text(frame, "frame")
    segments = split_frame(frame, "字" if language in ("zh", "yue", "ja") else "a")
    if len(segments) > 2:
        raise UserError(f"frame must have one blank, not {len(segments) - 1}: {frame!r:.80}")
    if is_blank(segments[0]) and lm.vocabulary.start_id is None:
        raise UserError(f"frame begins with its blank, and {lm.name} has no start token.")
    return segments


def _filter_candidates(
    candidates: Iterable[str], language: str, zipf_frequency: Range, length: Range
) -> Iterator[pd.DataFrame]:
    """Yield tables of the distinct `candidates` that are within both ranges, in order."""
    seen_words: set[str] = set()
    for batch in batched(to_text_iterable(candidates, "candidates"), _BATCH_SIZE):
        for word in batch:
            check_text(word, "candidates")
        words = [w for w in dict.fromkeys(map(str.strip, batch)) if w not in seen_words]
        seen_words.update(words)
        table = pd.DataFrame({"word": words, "length": get_word_lengths(words)})
        table = table[table["length"].between(max(length[0], 1), length[1])]
        if len(table):
            table = table.assign(zipf_frequency=get_zipf_frequencies(table["word"], language))
            yield table[table["zipf_frequency"].between(*zipf_frequency)]
