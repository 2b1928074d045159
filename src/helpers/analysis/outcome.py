"""The outcome of an analysis: missing values, skipped words, trimming and the log transform."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from helpers.analysis.diagnostics import find_skipped_rows
from helpers.errors import Parameter, UserError
from helpers.tables.numbers import parse_outcome

SKIPPED = "marked a skipped word"


@dataclass
class Outcome:
    """How the column `name` was turned into a dependent variable.

    Attributes:
        name: The user's name for the column.
        positive: The value that is coded 1, if the outcome is binary.
        transform: "log", or None.
        trim: The inclusive limits of the untransformed values, or None.
        exclusions: The number of excluded rows, by a predicate such as "had no score".
    """

    name: str
    positive: str | None = None
    transform: str | None = None
    trim: tuple[float, float] | None = None
    exclusions: dict[str, int] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The variable as it is fitted, such as "rt", "log(rt)" or "P(answer = yes)"."""
        if self.positive is not None:
            return f"P({self.name} = {self.positive})"
        return f"log({self.name})" if self.transform else self.name

    @property
    def trim_label(self) -> str:
        """The limits of `trim`, such as "100 to 3000", or "none"."""
        return "{:.10g} to {:.10g}".format(*self.trim) if self.trim else "none"

    def exclude_rows(self, data: pd.DataFrame, mask: pd.Series, reason: str) -> pd.DataFrame:
        """Return `data` without the rows in `mask`, and record their number under `reason`."""
        if not mask.any():
            return data
        self.exclusions[reason] = int(mask.sum())
        return data[~mask]


def make_outcome(
    column: pd.Series, transform: Any = None, trim: Any = None
) -> tuple[Outcome, np.ndarray]:
    """Validate `transform` and `trim` for `column`. Return the `Outcome` and its raw values."""
    if not (transform is None or (isinstance(transform, str) and transform == "log")):
        raise UserError(Parameter("transform"), f" must be 'log' or None, not {transform!r}.")
    values, positive = parse_outcome(column)
    outcome = Outcome(str(column.name), positive, transform, _parse_trim(trim))
    if positive is not None and (transform or outcome.trim):
        raise UserError(
            Parameter("transform" if transform else "trim"),
            f" cannot be {transform or trim!r}, because {column.name} has only two values.",
        )
    return outcome, values.to_numpy()


def select_outcome_rows(
    data: pd.DataFrame, outcome: Outcome, row_labels: pd.Index
) -> tuple[pd.DataFrame, pd.Series]:
    """Exclude skipped words and trimmed values from `data`, and transform its `outcome` column.

    Args:
        data: Analysis rows, with no missing outcome.
        outcome: The result of `make_outcome`. Its `exclusions` are updated.
        row_labels: The index of the scored table, for error messages.

    Returns:
        The remaining rows, and a mask of the skipped words among all rows of `data`. After a
        transform, `raw_outcome` has the original values.
    """
    is_skipped = find_skipped_rows(data["outcome"])
    data = outcome.exclude_rows(data, is_skipped, SKIPPED)
    if outcome.trim:
        is_trimmed = ~data["outcome"].between(*outcome.trim)
        if len(data) and is_trimmed.all():
            raise UserError(
                Parameter("trim"),
                f" keeps {outcome.trim_label}, but {outcome.name} runs from "
                f"{data['outcome'].min():g} to {data['outcome'].max():g}, so no row is left.",
            )
        reason = f"had a value outside {outcome.trim_label}"
        data = outcome.exclude_rows(data, is_trimmed, reason)
    if outcome.transform:
        if len(invalid := data["outcome"][data["outcome"] <= 0]):
            raise UserError(
                f"Row {row_labels[invalid.index[0]]}: {outcome.name} is {invalid.iloc[0]:g}, which "
                "has no logarithm. Exclude such values with ",
                Parameter("trim"),
                ", or omit ",
                Parameter("transform"),
                ".",
            )
        data = data.assign(raw_outcome=data["outcome"], outcome=np.log(data["outcome"]))
    return data.copy(deep=False), is_skipped


def _parse_trim(trim: Any) -> tuple[float, float] | None:
    if trim is None:
        return None
    if isinstance(trim, tuple | list | np.ndarray) and len(trim) == 2:
        low = -math.inf if trim[0] is None else trim[0]
        high = math.inf if trim[1] is None else trim[1]
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return float(low), float(high)
    raise UserError(
        Parameter("trim"),
        f" must be a lower and a higher limit, such as 100 and 3000, not {trim!r}.",
    )
