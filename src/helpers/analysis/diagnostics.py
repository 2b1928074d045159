"""Properties of the data that would make the confound check's verdict wrong."""

import numpy as np
import pandas as pd

from helpers.analysis.rows import MIN_ITEM_COUNT
from helpers.errors import Message, Parameter

MIN_EVENT_COUNT = 10
MAX_EXTREME_SHARE = 0.05


def find_skipped_rows(outcome: pd.Series) -> pd.Series:
    """Return a mask of the values of `outcome` that code a skipped word, and are no measurement.

    The code is the only value that is not positive, usually 0, and a gap separates it from the
    rest: their 2nd percentile exceeds both a tenth of their median and ten times their resolution.
    Counts, ratings and continuous values that approach zero therefore keep their zeros.
    """
    is_code, positive = outcome <= 0, outcome[outcome > 0]
    if outcome[is_code].nunique() == 1 and len(distinct := np.unique(positive)) > 2:
        resolution = np.median(np.diff(distinct))
        if positive.quantile(0.02) > max(positive.median() / 10, 10 * resolution):
            return is_code
    return pd.Series(False, outcome.index)


def find_extreme_rows(outcome: pd.Series) -> pd.Series:
    """Return a mask of the values of `outcome` over 3 interquartile ranges beyond the quartiles.

    These are Tukey's outer fences. If they exclude over 5% of the values, none counts as extreme.
    """
    lower, upper = outcome.quantile([0.25, 0.75])
    is_extreme = ~outcome.between(lower - 3 * (upper - lower), upper + 3 * (upper - lower))
    return is_extreme & (is_extreme.mean() <= MAX_EXTREME_SHARE)


def find_no_verdict_reason(data: pd.DataFrame, is_binary: bool, no_frequency_reason: str) -> str:
    """Return why the rows cannot support a verdict, or "" if they can.

    Args:
        data: Analysis rows, with `outcome` and `cluster` columns.
        is_binary: Whether the outcome has two values.
        no_frequency_reason: Why `zipf_frequency` is empty, if that is known.
    """
    language_advice = Message("Check ", Parameter("language"), ".")
    stimuli = data.drop_duplicates("stimulus")
    if stimuli["zipf_frequency"].isna().any():
        cause = no_frequency_reason or "zipf_frequency is empty"
        return Message(f"{cause}, so frequency cannot be held fixed. ", language_advice)
    if (unlisted_share := (stimuli["zipf_frequency"] == 0).mean()) > 1 / 3:
        return Message(
            f"the frequency list lacks {unlisted_share:.0%} of the words. ", language_advice
        )
    if _is_text_level_outcome(data):
        return Message(
            "the outcome belongs to whole texts, but the rows are words. Set ",
            Parameter("whole"),
            " to score each text as one, or name a target.",
        )
    has_participants = "participant" in data and data["participant"].nunique() > 1
    if not has_participants and len(stimuli) < 0.9 * len(data):
        return Message(
            f"{len(data):,} rows cover {len(stimuli):,} stimuli, but no column tells the "
            "participants apart. Set ",
            Parameter("participant_column"),
            ", or give one mean for each stimulus.",
        )
    if (item_count := data["cluster"].nunique()) < MIN_ITEM_COUNT:
        return (
            f"an interval needs at least {MIN_ITEM_COUNT} items, and these data have {item_count}."
        )
    if is_binary and (event_count := data["outcome"].value_counts().min()) < MIN_EVENT_COUNT:
        return (
            f"each value of the outcome must occur {MIN_EVENT_COUNT} times, but one has "
            f"{event_count}."
        )
    return ""


def _is_text_level_outcome(data: pd.DataFrame) -> bool:
    """Return whether nearly all words of a text share their outcome, for each participant.

    Repeated presentations of a text are averaged first. Words with the modal outcome are no
    evidence, because a rare word-level event also leaves most texts constant.
    """
    trial_key = ["text", *data.filter(["participant"])]
    means = data.groupby([*trial_key, "stimulus"], sort=False)["outcome"].mean()
    by_trial = means.groupby(level=trial_key, sort=False)
    has_several_words = by_trial.transform("size") > 1
    if has_several_words.mean() <= 0.5:
        return False
    is_constant = by_trial.transform("max") - by_trial.transform("min") <= 1e-9 * means.std()
    is_evidence = has_several_words & (means != means.mode().iloc[0])
    return not is_evidence.any() or is_constant[is_evidence].mean() > 0.9
