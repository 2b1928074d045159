"""A confound check's results as plain text."""

import math

import pandas as pd

from helpers.errors import Message, Parameter

WITHIN_WORDS, BETWEEN_WORDS = "within words", "between words"
COMPARISONS = {
    WITHIN_WORDS: "compares each word with itself in other contexts, so that no fixed property of "
    "a word can explain it",
    BETWEEN_WORDS: "compares different words or texts, so that any of their properties that the "
    "controls omit could explain it",
}
_VERDICTS = {
    "positive": "Higher surprisal goes with higher {}.",
    "negative": "Higher surprisal goes with lower {}.",
    "unclear": "These data show no clear effect of surprisal on {}.",
}
_LAG_NAMES = {"0": "This word", "1": "Previous word", "2": "Second previous word", "sum": "Sum"}


def format_interval(row: pd.Series) -> str:
    """Return `estimate` [`low`, `high`] of `row`, with 3 significant digits for the largest."""
    values = row[["estimate", "low", "high"]].astype(float)
    if math.isnan(values["estimate"]):
        return "not estimable"
    decimals = max(0, 2 - math.floor(math.log10(values.abs().max() or 1)))
    estimate, low, high = (f"{value:.{decimals}f}" for value in values)
    return estimate if math.isnan(values["low"]) else f"{estimate} [{low}, {high}]"


def describe_lags(lags: str) -> str:
    """Return `lags`, a value of that column in a check's table such as "0+1", in words."""
    names = [f"the {_LAG_NAMES[lag].lower()}" for lag in lags.split("+")[1:]]
    return join_words(["the word itself", *names])


def join_words(phrases: list[str]) -> str:
    """Return `phrases` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def describe_verdict(headline: pd.Series, outcome: str, unit: str, comparison: str) -> str:
    """Return the verdict on `outcome` in sentences, given the `headline` slope per `unit`."""
    summed = f", summed over {describe_lags(headline['lags'])}" if headline["lags"] != "0" else ""
    return (
        f"{_VERDICTS[headline['verdict']].format(outcome)} The slope is "
        f"{format_interval(headline)} per {unit}{summed}. It {COMPARISONS[comparison]}."
    )


def describe_later_lags(lags: pd.DataFrame, spillover: int, unit: str) -> list[Message]:
    """Return a notice for each of `Check.lags` beyond `spillover` whose interval excludes zero."""
    return [
        Message(
            f"The {_LAG_NAMES[str(lag)].lower()}'s surprisal has a clear slope of "
            f"{format_interval(row)} per {unit}, which the verdict does not include. To test the "
            "sum, set ",
            Parameter("spillover", int(str(lag))),
            ", and report that you chose it after seeing the data.",
        )
        for lag, row in lags.drop("sum", errors="ignore").iterrows()
        if int(str(lag)) > spillover and (row["low"] > 0 or row["high"] < 0)
    ]


def format_slopes(slopes: pd.DataFrame, lags: pd.DataFrame, unit: str) -> list[str]:
    """Return the lines of two aligned tables, for `Check.slopes` and `Check.lags`."""
    lines = ["", f"Slope per {unit} [95% interval], by what is held fixed:"]
    for step, row in slopes.iterrows():
        notes = [f"lags {row['lags']}"] * (row["lags"] != "0") + ["headline"] * row["headline"]
        suffix = f"  ({', '.join(notes)})" if notes else ""
        lines.append(f"  {step:<24}{format_interval(row)}{suffix}")
    if len(lags):
        lines += ["", f"Slope per {unit}, by whose surprisal it is:"]
        lines += [f"  {_LAG_NAMES[str(i)]:<24}{format_interval(row)}" for i, row in lags.iterrows()]
    return lines
