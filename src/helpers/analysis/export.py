"""The result files of confound checks, for `improbable check` and `your_own_data`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.analysis.check import Check
from helpers.tables.writing import save_table

type Checks = Mapping[tuple[str, Any], Check]  # by model label and outcome column


def add_skipping_checks(checks: Checks) -> Checks:
    """Return `checks`, followed by their checks of skipping as further outcomes."""
    skipping = {
        (model, check.skipping.outcome): check.skipping
        for (model, _), check in checks.items()
        if check.skipping
    }
    return {**checks, **skipping}


def name_analysis_files(checks: Checks) -> dict[tuple[str, Any], str]:
    """Return the stem of the table and R script of each check with a verdict, by its key."""
    keys = [key for key, check in add_skipping_checks(checks).items() if check.verdict != "none"]
    return {
        key: "analysis" if len(checks) == number == 1 else f"analysis_{number}"
        for number, key in enumerate(keys, start=1)
    }


def build_file_writers(checks: Checks) -> dict[str, Callable[[Path], object]]:
    """Return the result files of `checks`, as a function that writes to a path, by file name.

    They are `check.tsv`, and an analysis table and an R script for each check with a verdict.
    """
    if not checks:
        return {}
    all_checks = add_skipping_checks(checks)
    tables = {key: check.table for key, check in all_checks.items()}
    table = pd.concat(tables, names=["model", "outcome"]).droplevel(-1).reset_index()
    writers: dict[str, Callable[[Path], object]] = {"check.tsv": partial(save_table, table)}
    for key, stem in name_analysis_files(checks).items():
        writers[f"{stem}.tsv"] = partial(save_table, all_checks[key].analysis)
        script = all_checks[key].script(f"{stem}.tsv")
        writers[f"{stem}.R"] = partial(Path.write_text, data=script, encoding="utf-8")
    return writers
