"""A log of this process's findings and of the origin of its numbers, for a chapter's last cell."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd

from helpers.files import get_cache_directory

Kind = Literal["computed", "stored", "released", "quoted"]
METADATA_KEY = "improbable"  # of the summary in the metadata of a notebook's last output

_sources: dict[tuple[Kind, str, str], None] = {}  # an ordered set
findings: dict[str, dict[str, Any]] = {}  # estimate, low, high and basis, by name
used_runs: list[str] = []  # paths of stored runs, relative to their root directory


def record_source(kind: Kind, description: str, source: str) -> None:
    """Record that the numbers in `description` are of this `kind`, and come from `source`."""
    _sources[kind, description, source] = None


def get_sources() -> pd.DataFrame:
    """Return the recorded sources, with the columns kind, what and source, sorted by kind."""
    table = pd.DataFrame(list(_sources), columns=["kind", "what", "source"])
    return table.sort_values(
        "kind", key=lambda kinds: kinds.map(get_args(Kind).index), kind="stable"
    )


def report_findings(basis: str, results: Mapping[str, Any]) -> None:
    """Record `results` for the scorecard.

    Args:
        basis: The model and the sample size.
        results: By name, a number or a row with estimate, low and high.
    """
    for name, result in results.items():
        row = result if isinstance(result, pd.Series) else {"estimate": result}
        values = {key: row.get(key) for key in ("estimate", "low", "high")}
        numbers = {k: None if pd.isna(v) else float(f"{v:.6g}") for k, v in values.items()}
        findings[name] = numbers | {"basis": basis}


def get_findings_table() -> pd.DataFrame:
    """Return `findings` with a row for each name."""
    return pd.DataFrame.from_dict(findings, orient="index").rename_axis("finding")


class _ComputationHandler(logging.Handler):
    """Records each computation that `helpers.lm.chunks` logs."""

    def emit(self, record: logging.LogRecord) -> None:
        fields: Any = record.args
        is_checkpoint = Path(fields["name"]).is_relative_to(get_cache_directory())
        model = "each checkpoint" if is_checkpoint else fields["model"]
        origin = "from this machine's cache" if fields["is_cached"] else "now"
        record_source("computed", f"{fields['task']} {model}", f"{origin}, on {fields['device']}")


_HANDLER = _ComputationHandler()


def record_model_computations() -> None:
    """Record a source for each later call that scores or generates with a model."""
    logger = logging.getLogger("helpers.lm.chunks")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
