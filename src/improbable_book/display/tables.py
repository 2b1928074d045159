"""Tables and coloured sentences. Users' text is always escaped."""

import re
from html import escape

import pandas as pd
from IPython.display import HTML, display
from matplotlib import colormaps
from matplotlib.colors import to_hex

from improbable_book import provenance
from improbable_book.display.prose import format_estimate, format_signed, wrap_in_details

# Stops MathJax from parsing dollar signs in a user's text.
_NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"


def show_table(
    rows: pd.DataFrame, caption: str, digits: int = 2, index: bool = True, fold: str = ""
) -> None:
    """Display a table, without truncation.

    Args:
        rows: The table.
        caption: The text above it.
        digits: The number of decimals of floats.
        index: Whether to display the index.
        fold: If not empty, the summary of a collapsed element that contains the table.
    """
    display(HTML(wrap_in_details(_format_table(rows, caption, digits, index), fold)))


def show_interval_table(
    rows: pd.DataFrame, across: str | int, caption: str, digits: int = 2, fold: str = ""
) -> None:
    """Display estimates with their intervals.

    Args:
        rows: Columns `format_estimate`, `low` and `high`, with a MultiIndex.
        across: The index level whose values become columns.
        caption: The text above the table.
        digits: The number of decimals.
        fold: If not empty, the summary of a collapsed element that contains the table.
    """
    cells = rows.apply(format_estimate, axis=1, digits=digits)
    columns = {name: cells.xs(name, level=across) for name in cells.index.unique(across)}
    show_table(pd.concat(columns, axis=1, sort=False), caption, fold=fold)


def _format_table(rows: pd.DataFrame, caption: str, digits: int, index: bool) -> str:
    rows = rows.rename_axis([None] * rows.index.nlevels)
    float_formatters = dict.fromkeys(
        rows.select_dtypes(float), lambda value: format_signed(value, digits)
    )
    style = rows.style.format(
        float_formatters, precision=digits, thousands=",", na_rep="–", escape="html"
    )
    style = style.format_index(escape="html").format_index(escape="html", axis="columns")
    style = style.set_uuid("").set_table_attributes('class="dataframe"')
    if not index:
        style = style.hide()
    style.cell_ids = False
    body = style.to_html().replace(' id="T_"', "")
    body = re.sub(r"(\[−?[\d.,]+,) (?=−?[\d.,]+\])", r"\1&nbsp;", body)  # no break in intervals
    return f'<div class="{_NO_MATH_CLASSES} results"><p>{escape(caption)}</p>{body}</div>'


def show_coloured_words(words: pd.DataFrame, caption: str, max_surprisal: float = 20) -> None:
    """Display `words`, from `score_words`, above `caption`. `max_surprisal` is the darkest."""

    def format_word(word: str, value: float) -> str:
        intensity = 0 if pd.isna(value) else min(value / max_surprisal, 1)
        colours = f"background:{to_hex(colormaps['Blues'](intensity))};"
        colours += f"color:{'#fff' if intensity > 0.66 else '#000'}"
        layout = (
            "display:inline-block;text-align:center;padding:2px 6px;margin:1px;border-radius:3px"
        )
        number = "–" if pd.isna(value) else f"{value:.1f}"
        return f'<span style="{layout};{colours}">{escape(word)}<br><small>{number}</small></span>'

    lines = "".join(
        f"<p>{' '.join(map(format_word, text['word'], text['surprisal']))}</p>"
        for _, text in words.groupby("text_id")
    )
    body = f"{lines}<figcaption>{escape(caption)}</figcaption>"
    display(HTML(f'<figure class="{_NO_MATH_CLASSES}">{body}</figure>'))


def show_provenance_table(sample: bool) -> None:
    """Display the origin of the chapter's numbers, with metadata for the site's other pages.

    `sample` marks the findings as those of a sample run.
    """
    groups = provenance.get_sources().groupby(["kind", "source"], sort=False)
    rows = groups["what"].agg("; ".join).reset_index()[["kind", "what", "source"]]
    caption = (
        "Computed: on the machine that ran this page. Stored: made earlier by this book's code and "
        "shipped with it. Released: other people's values, analysed here. Quoted: from a paper. "
        "Any number not listed was computed."
    )
    html = _format_table(rows.rename(columns=str.capitalize), caption, 0, index=False)
    summary = {"findings": provenance.findings, "stored": provenance.used_runs, "sample": sample}
    display(HTML(html, metadata={provenance.METADATA_KEY: summary}))
