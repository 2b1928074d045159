"""One run of `your_own_data`: the user's table, and the result files for it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from helpers.analysis.export import Checks, build_file_writers, name_analysis_files
from helpers.analysis.factors import name_version_column
from helpers.analysis.methods import compose_methods
from helpers.analysis.outcome import make_outcome
from helpers.tables.columns import resolve_column_names
from helpers.tables.schema import merge_models, select_scores
from helpers.tables.stimuli.reader import read_stimuli
from helpers.tables.writing import save_table
from improbable_book.datasets.english import load_natural_stories
from improbable_book.outputs import Outputs
from improbable_book.paths import DATA_DIRECTORY
from improbable_book.run_config import RunConfig

# Journals require embedded TrueType fonts. Without a date or random ids, a rerun's files are equal.
_FIGURE_SETTINGS: Any = {"pdf.fonttype": 42, "svg.hashsalt": "improbable"}
_FIGURE_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Study:
    """Reads and validates a table. Its `save_` methods stage files for `commit_results`.

    Args:
        config: With `sample`, the result files get the suffix `_sample_scored`.
        source: A file's path, "example" or "natural_stories".
        language: The code of the frequency list.
        outcome: The outcome columns, "none", or empty for the source's default.
        covariates: The covariate columns, or empty.
        output_dir: The root directory for results.
        factors: The columns that define the conditions, or empty for the condition column, and
            for "version" if a row has several versions.
        transform: As in `confound_check`.
        trim: As in `confound_check`.
        **reader_options: Keywords for `read_stimuli`.
    """

    def __init__(
        self,
        config: RunConfig,
        source: str,
        language: str,
        outcome: Any,
        covariates: Any,
        output_dir: str,
        *,
        factors: Any = None,
        transform: str | None = None,
        trim: tuple[float | None, float | None] | None = None,
        **reader_options: Any,
    ) -> None:
        table: pd.DataFrame | Path
        user_path = None
        if source == "natural_stories":
            table, outcome = load_natural_stories(), outcome or "rt"
        elif source == "example":
            table, outcome = DATA_DIRECTORY / "samples" / "stimuli.csv", outcome or "rt"
        else:
            table = user_path = Path(source).expanduser()
        suffix = "_sample_scored" if config.sample else "_scored"
        self._stem = stem = Path(source).stem + suffix
        self.score_filenames = [f"{stem}.parquet", f"{stem}.tsv", f"{stem}.xlsx"]
        self._methods_filename = f"{stem}_methods.txt"
        root_files = [*self.score_filenames, self._methods_filename]
        self._outputs = Outputs(output_dir, stem, user_path, root_files)

        self.stimuli = read_stimuli(table, language, **reader_options)
        self.outcomes = (
            resolve_column_names(self.stimuli.table, outcome)
            if outcome and outcome != "none"
            else []
        )
        self.covariates = resolve_column_names(self.stimuli.table, covariates) if covariates else []
        for name in self.outcomes:
            make_outcome(self.stimuli.table[name], transform, trim)  # fail before a model is loaded
        table, default_factors = self.stimuli.table, self.stimuli.columns.get("condition", [])
        if len(self.stimuli.span_indices) > 1:
            default_factors = [name_version_column(table), *default_factors]
            table = table.assign(**{default_factors[0]: ""})
        self.factors = resolve_column_names(table, factors) if factors else default_factors

    def select_scores(self, scored: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that scoring added to `scored`, under their canonical names."""
        return select_scores(scored, self.stimuli.table.columns)

    def save_scores(self, scored: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Merge `scored`, keyed by model label, stage it as `score_filenames`, and return it."""
        merged = merge_models(scored, self.stimuli.table.columns)
        for filename in self.score_filenames:
            with self._outputs.stage_file(self._outputs.root / filename) as staged_path:
                save_table(merged, staged_path, self.stimuli)
        return merged

    def save_checks(self, checks: Checks, **tables: pd.DataFrame | None) -> dict[Any, str]:
        """Stage `checks` and `tables`. Return the R script's path for each check with a verdict."""
        outputs = self._outputs
        outputs.save_tables(**{name: rows for name, rows in tables.items() if rows is not None})
        for filename, write_file in build_file_writers(checks).items():
            with outputs.stage_file(outputs.directory / filename) as staged_path:
                write_file(staged_path)
        return {key: f"{self._stem}/{stem}.R" for key, stem in name_analysis_files(checks).items()}

    def save_figure(self, figure: Figure, name: str) -> None:
        """Stage `figure` as figures/NAME.pdf and figures/NAME.svg in the run's subdirectory."""
        for suffix, metadata in _FIGURE_METADATA.items():
            path = self._outputs.directory / "figures" / f"{name}.{suffix}"
            with self._outputs.stage_file(path) as staged_path, mpl.rc_context(_FIGURE_SETTINGS):
                figure.savefig(staged_path, metadata=metadata, bbox_inches="tight")

    def save_methods(
        self,
        model_methods: list[str],
        analyses: Iterable[Any],
        verbatim: bool,
        has_frequencies: bool,
    ) -> str:
        """Stage and return the methods paragraph.

        Args:
            model_methods: Each model's `LanguageModel.method`.
            analyses: The checks and comparisons to describe. Each has a `method`.
            verbatim: Whether the texts were scored without normalisation.
            has_frequencies: Whether a frequency list fitted the texts.
        """
        paragraph = compose_methods(
            model_methods,
            [analysis.method for analysis in analyses],
            self.stimuli.language if has_frequencies else None,
            verbatim,
            is_presegmented=any(isinstance(text, tuple) for text in self.stimuli.texts),
        )
        self._outputs.save_text(self._outputs.root / self._methods_filename, paragraph + "\n")
        return paragraph

    def commit_results(self) -> None:
        """Replace the previous run's files with the staged ones."""
        self._outputs.commit()
