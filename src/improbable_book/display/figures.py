"""The figures' shared style, and a palette with the same meaning in every chapter."""

import base64
import io
from html import escape

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogLocator

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "model": "#0072B2",  # any language-model output, such as surprisal
    "second model": "#56B4E9",
    "frequency": "#E69F00",
    "human": "#009E73",
    "contrast": "#D55E00",
    "extra": "#CC79A7",
    "neutral": "#777777",
    "published": "#000000",
}
CJK_FONTS = ["Noto Sans CJK HK", "Noto Sans CJK JP", "PingFang HK", "Microsoft JhengHei"]
DPI = 150


def apply_style() -> None:
    """Set matplotlib's global style."""
    # DejaVu has no Chinese glyphs, so matplotlib needs a fallback font.
    installed_fonts = {font.name for font in fontManager.ttflist}
    settings = {
        "font.family": ["DejaVu Sans", *(name for name in CJK_FONTS if name in installed_fonts)],
        "figure.figsize": (6.4, 3.4),
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a user's word may contain dollar signs
        "axes.formatter.use_mathtext": False,
    }
    sns.set_theme("notebook", "ticks", list(COLOURS.values()), font_scale=0.92, rc=settings)


def render_figure(fig: Figure, caption: str, alt: str) -> str:
    """Close `fig`, and return HTML that embeds it as a PNG with `caption` and `alt` text."""
    for axes in fig.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if type(axis.get_major_formatter()).__name__.startswith("LogFormatter"):
                low, high = axis.get_view_interval()
                if high / low < 60 and axes.get_position().width > 0.3:  # too few powers of ten
                    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axis.set_major_formatter(lambda value, _: _format_tick(value))
                axis.set_minor_formatter(lambda *_: "")
    png = io.BytesIO()
    fig.savefig(
        png,
        format="png",
        dpi=DPI,
        bbox_inches="tight",
        pad_inches=0.04,
        metadata={"Software": None},
    )
    plt.close(fig)
    data_url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    style = f"width:{fig.get_figwidth() * 110:.0f}px;max-width:100%"
    image = f'<img src="{data_url}" alt="{escape(alt)}" style="{style}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"


def _format_tick(value: float) -> str:
    for scale, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= scale:
            return f"{value / scale:g}{suffix}"
    return f"{value:g}"


def draw_dot_plot(
    axes: Axes, rows: pd.DataFrame, colours: str | list[str], y_offset: float = 0
) -> None:
    """Draw estimates with their intervals, with the first row on top.

    Args:
        axes: The axes to draw on.
        rows: Columns `estimate`, `low` and `high`, indexed by label.
        colours: One colour, or one for each row.
        y_offset: A vertical offset, in rows.
    """
    y_positions = [index + y_offset for index in range(len(rows))]
    axes.hlines(y_positions, rows["low"], rows["high"], colors=colours)
    axes.scatter(rows["estimate"], y_positions, c=colours, s=22, zorder=3)
    axes.set_yticks(range(len(rows)), [str(label) for label in rows.index])
    axes.set_ylim(len(rows) - 0.4, -0.6)
