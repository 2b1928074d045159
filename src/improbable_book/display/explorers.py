"""Explorers and quizzes: plain HTML and JavaScript, which need no kernel and no network."""

import json
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from helpers.cache import hash_json
from helpers.text import APOSTROPHE, CURLY, HYPHEN, INVISIBLE, LIGATURE, UNSPACED
from improbable_book.stats.counting import DASH_PATTERN

ASSETS = Path(__file__).with_name("assets")


def _read_asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _wrap_in_container(class_name: str, body: str) -> str:
    classes = f"explorer {class_name} tex2jax_ignore mathjax_ignore"
    return f'<style>{_read_asset("explorer.css")}</style><div class="{classes}">{body}</div>'


def _display_explorer(name: str, data: dict[str, Any]) -> None:
    # In an attribute, the data cannot be parsed as markup or as the end of a script.
    data_element = f'<div hidden data-json="{escape(json.dumps(data, ensure_ascii=False))}"></div>'
    container = _wrap_in_container(name, data_element + _read_asset(f"{name}.html"))
    script = f"{_read_asset('explorer.js')}\n{_read_asset(f'{name}.js')}"
    script += f"\ninitAll('{name}', initExplorer);"
    display(HTML(f"{container}<script>(() => {{\n{script}\n}})();</script>"))


def show_coverage_explorer(
    texts: dict[str, str], size: int, unit: str = "auto", segmented: dict[str, str] | None = None
) -> None:
    """Display an editable text, with a slider for the vocabulary size.

    Args:
        texts: The samples, by name. The first is selected initially.
        size: The initial vocabulary size.
        unit: The initial unit: "auto", "words" or "characters".
        segmented: For a sample without spaces, the same text with spaces between its words.
    """
    data = {"texts": list(texts.items()), "size": size, "unit": unit, "unspaced": UNSPACED}
    data |= {"invisible": INVISIBLE, "curly": CURLY, "dash": DASH_PATTERN}
    data |= {"ligature": LIGATURE, "hyphen": HYPHEN, "apostrophe": APOSTROPHE}
    data["segmented"] = list((segmented or {}).items())
    _display_explorer("coverage", data)


def show_sampling_explorer(distributions: list[dict[str, Any]]) -> None:
    """Display sliders for temperature, k and p over next-token distributions.

    Args:
        distributions: Each has a `context`, its top `tokens`, and all `logits` in descending order.
    """
    _display_explorer("sampling", {"distributions": list(map(_encode_distribution, distributions))})


def _encode_distribution(distribution: dict[str, Any]) -> dict[str, Any]:
    """Delta-encode the logits in units of 1e-4, so that most take one digit."""
    scaled = [round(logit * 10_000) for logit in distribution["logits"]]
    deltas = " ".join(str(high - low) for high, low in pairwise(scaled[:1] + scaled))
    return {"context": distribution["context"], "tokens": distribution["tokens"], "deltas": deltas}


def show_metaphor_explorer(rarity: pd.Series, surprisal: pd.Series, novelty: pd.Series) -> None:
    """Display the correlation of `surprisal` with `novelty` within quantile bands of `rarity`.

    Each argument has shape (word_count,). The page receives group sums, and no word's rating.
    """
    s, n = surprisal.astype(float), novelty
    band = ((rarity.rank() - 1) * 32 // len(rarity)).astype(int).rename("band")
    terms = pd.DataFrame({"count": 1, "s": s, "n": n, "ss": s * s, "nn": n * n, "sn": s * n})
    cells = terms.groupby([band, (s // 1.5).rename("row")]).sum().round(3).reset_index()
    _display_explorer("metaphors", {"cells": cells.to_dict("records")})


def show_training_explorer(spans: pd.DataFrame, surprisal: pd.DataFrame, curve: pd.Series) -> None:
    """Display one sentence's surprisal, with a slider over the checkpoints.

    Args:
        spans: The `text`, `start` and `end` of the sentence's rated words.
        surprisal: Shape (word_count, step_count), with the index of `spans` among its rows.
        curve: The correlation with novelty, indexed by step.
    """
    spans = spans.sort_values("start")
    boundaries = [0, *spans[["start", "end"]].to_numpy().ravel(), None]
    segments = [spans["text"].iloc[0][start:end] for start, end in pairwise(boundaries)]
    values = surprisal.loc[spans.index].astype(float).round(3).T
    checkpoints = pd.DataFrame(
        {"step": values.index, "correlation": curve[values.index].to_numpy()}
    ).assign(surprisal=values.to_numpy().tolist())
    records = json.loads(checkpoints.to_json(orient="records"))
    _display_explorer("training", {"segments": segments, "checkpoints": records})


def show_reading_explorer(partial_r2: dict[tuple[str, tuple[str, ...]], pd.Series]) -> None:
    """Display a menu of outcomes, with a checkbox for each control.

    Args:
        partial_r2: An `estimate`, `low` and `high` for each outcome and subset of the controls.
    """
    rows = [
        {"outcome": outcome, "controls": subset, **row.round(4)}
        for (outcome, subset), row in partial_r2.items()
    ]
    controls = max((subset for _, subset in partial_r2), key=len)
    _display_explorer("reading", {"controls": controls, "rows": rows})


def show_quiz(question: str, correct_index: int, answers: Sequence[tuple[str, str]]) -> None:
    """Display `question` with `answers`, (text, feedback) pairs. `correct_index` counts from 0."""
    group_id, choices = hash_json(question)[:8], ""
    for index, (answer, feedback) in enumerate(answers):
        verdict = "✓ Right." if index == correct_index else "✗ Not quite."
        classes = "feedback correct" if index == correct_index else "feedback"
        choices += (
            f'<label><input type="radio" name="quiz-{group_id}"><span>{escape(answer)}</span>'
            f'<span class="{classes}"><b>{verdict}</b> {escape(feedback)}</span></label>'
        )
    legend = f"<legend>{escape(question)}</legend>"
    fieldset = f'<fieldset aria-live="polite">{legend}{choices}</fieldset>'
    display(HTML(_wrap_in_container("quiz", fieldset)))
