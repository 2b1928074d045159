from .chapter import Chapter
from .explorers import (
    show_coverage_explorer,
    show_metaphor_explorer,
    show_quiz,
    show_reading_explorer,
    show_sampling_explorer,
    show_training_explorer,
)
from .figures import COLOURS, draw_dot_plot
from .prose import escape_markdown, format_estimate, format_signed
from .tables import show_coloured_words, show_interval_table, show_provenance_table, show_table

__all__ = [
    "COLOURS",
    "Chapter",
    "draw_dot_plot",
    "escape_markdown",
    "format_estimate",
    "format_signed",
    "show_coloured_words",
    "show_coverage_explorer",
    "show_interval_table",
    "show_metaphor_explorer",
    "show_provenance_table",
    "show_quiz",
    "show_reading_explorer",
    "show_sampling_explorer",
    "show_table",
    "show_training_explorer",
]
