"""Convert columns of text to numbers, without guessing at ambiguous ones."""

import math

import pandas as pd

from helpers.errors import UserError

MISSING_MARKERS = ["", "na", "n/a", "#n/a", "nan"]
# These are also missing where a number is required. Elsewhere they may be labels.
MISSING_NUMBER_MARKERS = [*MISSING_MARKERS, ".", "-", "null", "none"]

# In these patterns, MARK stands for the decimal mark. A canonical number has no leading zero or
# plus sign and no more digits than a float holds. 12E3 is excluded, since it may be an id.
_DIGITS = r"(?:0|[1-9]\d{0,14})"
_CANONICAL = rf"-?(?:{_DIGITS}(?:[eE][-+]\d{{1,2}})?|{_DIGITS}?MARK\d+(?:[eE][-+]?\d{{1,3}})?)"
_ANY_NUMBER = r"[-+]?(?:\d+(?:MARK\d*)?|MARK\d+)(?:[eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}MARK\d{3}"


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return `column` as strings, with "" for missing values."""
    return column.astype("string[pyarrow]").fillna("")


def suggests_thousands(decimals: pd.Series, integers: pd.Series) -> bool:
    """Return whether `decimals` are closer in magnitude to `integers` when multiplied by 1,000.

    That is true of 1.316 among times such as 308 and 950, but not among ratings such as 1 and 5.
    """
    if decimals.empty or integers.empty:
        return False
    return bool(integers.abs().max() > math.sqrt(1000) * decimals.abs().median())


def _parse_floats(cells: pd.Series, pattern: str, separator: str | None) -> pd.Series:
    """Return `cells` as floats, with NaN where a cell is ambiguous or does not match `pattern`.

    `separator` is the file's field separator, "" for a spreadsheet, or None if it is unknown.
    """
    cells = cells.str.replace("−", "-")
    mark = "," if cells.str.fullmatch(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?").any() else "."
    is_valid = cells.str.fullmatch(pattern.replace("MARK", f"[{mark}]"))
    values = cells.where(is_valid, "nan").str.replace(",", ".").astype("float64[pyarrow]")
    values = values.astype(float)
    has_mark = cells.str.contains(mark, regex=False) & is_valid
    if cells[has_mark].str.fullmatch(_THOUSANDS.replace("MARK", f"[{mark}]")).all():
        # The mark may be a thousands separator. Files with semicolons use decimal commas.
        integers = values[is_valid & ~has_mark]
        if mark == ",":
            is_ambiguous = separator != ";"
        elif separator in (";", None):
            is_ambiguous = not integers.empty
        else:
            is_ambiguous = separator != "" and suggests_thousands(values[has_mark], integers)
        values = values.mask(has_mark & is_ambiguous)
    return values.where(values.abs() < math.inf)


def infer_numeric_column(column: pd.Series, separator: str) -> pd.Series:
    """Return the strings in `column` as numbers if that is lossless, and otherwise unchanged.

    `separator` is the file's field separator, or "" for a spreadsheet.
    """
    cells = convert_to_text(column).str.strip()
    cells = cells[~cells.str.lower().isin(MISSING_MARKERS)]
    if cells.empty or not cells.iloc[:200].str.fullmatch(r"[-−+\d.,eE]+").all():
        return column
    values = _parse_floats(cells, _CANONICAL, separator)
    is_nonzero = values != 0  # 0 and -0 are equal
    if values.hasnans or cells[is_nonzero].nunique() > values[is_nonzero].nunique():  # 1.1, 1.10
        return column
    # A trailing zero is formatting if all cells have equal precision. Otherwise 1.10 follows 1.9.
    fractions = cells[cells.str.fullmatch(r"[-−]?\d*[.,]\d+")].str.replace(".*[.,]", "", regex=True)
    if fractions.str.fullmatch(r"\d+0").any() and fractions.str.len().nunique() > 1:
        return column
    values = values.reindex(column.index)
    if cells.str.fullmatch(r"[-−]?\d+").all():
        return values.astype("Int64" if values.hasnans else "int64")
    return values


def parse_numbers(column: pd.Series) -> pd.Series:
    """Return `column` as floats, or raise `UserError` for the first cell that is not a number."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype(float)
        is_invalid = values.abs() == math.inf
    else:
        cells = convert_to_text(column).str.strip()
        values = _parse_floats(cells, _ANY_NUMBER, None)
        is_invalid = values.isna() & ~cells.str.lower().isin(MISSING_NUMBER_MARKERS)
    if is_invalid.any():
        index = is_invalid.to_numpy().argmax()
        raise UserError(
            f"Row {column.index[index]}: {column.name} is {column.iloc[index]!r}, which is not "
            "clearly a number. Write numbers with one kind of decimal mark, and no units or "
            "thousands separators."
        )
    return values


def parse_labels(column: pd.Series) -> pd.Series | None:
    """Return the labels in `column` in lower case, or None if it is mostly numbers."""
    if pd.api.types.is_numeric_dtype(column):
        return None
    labels = convert_to_text(column).str.strip().str.lower()
    labels = labels.where(~labels.isin([*MISSING_MARKERS, "."]))
    non_missing = labels.dropna()
    number_count = non_missing.str.contains(r"^[-−+.,]?\d").sum()
    value_count = (~non_missing.isin(MISSING_NUMBER_MARKERS)).sum()
    return labels if number_count <= value_count / 2 else None


def parse_outcome(column: pd.Series) -> tuple[pd.Series, str | None]:
    """Convert `column`, which has numbers or two labels, to an outcome variable.

    Returns:
        The values as floats, coded 0 and 1 if there are only two; and the value coded 1, or None.
    """
    labels = parse_labels(column)
    values = parse_numbers(column) if labels is None else labels
    levels = sorted(values.dropna().unique())
    if len(levels) < 2:
        raise UserError(f"{column.name} does not vary, so nothing can predict it.")
    if len(levels) == 2:
        positive_level = "correct" if levels[1] == "incorrect" else levels[1]
        indicator = (values == positive_level).astype(float).where(values.notna())
        return indicator, f"{positive_level:g}" if labels is None else positive_level
    if labels is not None:
        raise UserError(
            f"{column.name} has {len(levels):,} labels ({', '.join(levels[:5])[:200]}). An outcome "
            "needs numbers or two labels. If these are ordered, write them as numbers."
        )
    return values, None
