"""The schema of a scored table: the columns that `score_table` adds, and how to find them again.

A table carries its own metadata in the column `scored_schema`, as a URL query string, so that it
survives every file format and any column order. For example,
`correction=space&participant_column=Reader&length=length_new` says that the participants are in
`Reader`, and that word length is in `length_new` because the user already had a `length`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qs, urlencode

import pandas as pd

SCHEMA_COLUMN = "scored_schema"
LAGS = ("prev", "prev2")
POSITION_COLUMNS = [
    "position_in_text",
    "position_in_sentence",
    "ends_sentence",
    "before_punctuation",
]
LEXICAL_COLUMNS = ["zipf_frequency", "length"]
LAG_COLUMNS = [f"{lag}_{name}" for lag in LAGS for name in ("surprisal", *LEXICAL_COLUMNS)]
REPETITION_COLUMNS = ["earlier_occurrences", *(f"{lag}_earlier_occurrences" for lag in LAGS)]
INTEGER_COLUMNS = [
    "scored_text_id",
    *POSITION_COLUMNS,
    "n_words",
    "length",
    "frequency_from_parts",
    *REPETITION_COLUMNS,
    "n_tokens",
]
STRING_COLUMNS = ["scored_word", "scored_text", "scoring_note"]
GROUPING_ROLES = ("participant", "item", "condition", "sentence_id", "story")

_UNSUFFIXED_COLUMNS = {*INTEGER_COLUMNS, *STRING_COLUMNS, *LAG_COLUMNS, "surprisal"}
_MODEL_COLUMN = re.compile("(prev2?_)?(surprisal|entropy|n_tokens|scoring_note)")
_CLASH_SUFFIX = "_new"
_CORRECTIONS: dict[str, bool | str] = {"word": True, "space": "space", "none": False}


@dataclass(frozen=True)
class Schema:
    """The metadata of a scored table.

    Attributes:
        correction: The boundary correction that was applied, as in `score_table`.
        roles: The user's columns for each of `GROUPING_ROLES`. An empty list means "none".
        no_frequency_reason: Why `zipf_frequency` is empty, or "".
        models: The labels that suffix model-dependent columns. Empty for a table of one model.
        renamed: The actual name of each added column that does not have its canonical name.
            "" means that the column was not added, and that the user has one of that name.
        unit: The unit of surprisal and entropy, "bits" or "nats".
    """

    correction: bool | str = True
    roles: Mapping[str, list[Any]] = field(default_factory=dict)
    no_frequency_reason: str = ""
    models: list[str] = field(default_factory=list)
    renamed: Mapping[str, str] = field(default_factory=dict)
    unit: str = "bits"

    def find_column(self, scored: pd.DataFrame, name: str, model: str | None = None) -> str | None:
        """Return the added column of `scored` whose canonical name is `name`, or None.

        `model` is one of `models`, and applies only to model-dependent columns.
        """
        name = _add_model_suffix(name, model)
        column = self.renamed.get(name, name)
        return column if column and column in scored else None


def read_schema(scored: pd.DataFrame) -> Schema:
    """Return the schema that `scored` records, or infer one if it has no `scored_schema` column."""
    names = [name for name in scored if _strip_clash_suffix(name) == SCHEMA_COLUMN]
    records = scored[max(names, key=len)].dropna() if names else pd.Series()
    return _parse_schema(str(records.iloc[0])) if len(records) else _infer_schema(scored)


def append_scores(user_table: pd.DataFrame, scores: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Return the columns of `user_table`, then those of `scores`, then the serialised `schema`.

    Rows are matched by position, and keep the index of `user_table`. An added column whose name the
    user has taken, in any letter case, gets the suffix `_new`.
    """
    taken = {str(name).lower() for name in user_table}
    renamed = {name: "" for name in user_table if name in _UNSUFFIXED_COLUMNS}
    for name in [*scores, SCHEMA_COLUMN]:
        column = name
        while column.lower() in taken or (column != name and column in scores):
            column += _CLASH_SUFFIX
        taken.add(column.lower())
        if column != name:
            renamed[name] = column
    record = _serialise_schema(replace(schema, renamed=renamed))
    added = scores.reset_index(drop=True).assign(**{SCHEMA_COLUMN: record}).rename(columns=renamed)
    return pd.concat([user_table.reset_index(drop=True), added], axis=1).set_axis(user_table.index)


def select_scores(scored: pd.DataFrame, user_columns: pd.Index) -> pd.DataFrame:
    """Return the scores in `scored`, without `user_columns`, under their canonical names."""
    canonical_names = {column: name for name, column in read_schema(scored).renamed.items()}
    scores = scored.drop(columns=user_columns).rename(columns=canonical_names)
    return scores.drop(columns=SCHEMA_COLUMN)


def merge_models(scored: Mapping[str, pd.DataFrame], user_columns: pd.Index) -> pd.DataFrame:
    """Merge several models' results for one table, whose own columns are `user_columns`.

    The keys of `scored` are model labels, which suffix the model-dependent columns if there are
    several.
    """
    first = next(iter(scored.values()))
    if len(scored) == 1:
        return first
    scores = {
        _add_model_suffix(str(name), model): values
        for model, table in scored.items()
        for name, values in select_scores(table, user_columns).items()
    }
    schema = replace(read_schema(first), models=list(scored))
    return append_scores(first[user_columns], pd.DataFrame(scores), schema)


def has_versions(scored: pd.DataFrame) -> bool:
    """Return whether each row of `scored` holds several scored sentences or regions."""
    return read_schema(scored).find_column(scored, "scored_text_id") is None and any(
        str(name).startswith("scored_text_id_") for name in scored
    )


def _add_model_suffix(name: str, model: str | None) -> str:
    return f"{name}_{model}" if model and _MODEL_COLUMN.match(name) else name


def _strip_clash_suffix(name: object) -> str:
    return re.sub(f"({_CLASH_SUFFIX})+$", "", str(name))


def _serialise_schema(schema: Schema) -> str:
    fields: dict[str, Any] = {
        "correction": next(k for k, value in _CORRECTIONS.items() if value == schema.correction),
        "model": schema.models,
        "no_frequency": schema.no_frequency_reason or [],
        "unit": [] if schema.unit == "bits" else schema.unit,
    }
    for role in GROUPING_ROLES:
        if role in schema.roles:
            fields[f"{role}_column"] = schema.roles[role] or ""
    return urlencode({**fields, **schema.renamed}, doseq=True)


def _parse_schema(record: str) -> Schema:
    fields = parse_qs(record, keep_blank_values=True)
    roles = {
        role: list(filter(None, fields.pop(f"{role}_column")))
        for role in GROUPING_ROLES
        if f"{role}_column" in fields
    }
    correction = _CORRECTIONS.get(fields.pop("correction", [""])[0], True)
    no_frequency_reason, models = fields.pop("no_frequency", [""])[0], fields.pop("model", [])
    unit = fields.pop("unit", ["bits"])[0]
    renamed = {name: columns[0] for name, columns in fields.items()}
    return Schema(correction, roles, no_frequency_reason, models, renamed, unit)


def _infer_schema(scored: pd.DataFrame) -> Schema:
    """Infer the schema from column names and order: added columns follow the user's."""
    names = list(map(str, scored))
    renamed = {_strip_clash_suffix(name): name for name in names}
    # n_words is optional, so the last column of that name may be the user's.
    text_id_index = names.index(renamed["scored_text_id"]) if "scored_text_id" in renamed else 0
    if renamed.get("n_words") in names[:text_id_index]:
        renamed["n_words"] = ""
    prefix = "scoring_note_"
    models = [name.removeprefix(prefix) for name in renamed if name.startswith(prefix)]
    return Schema(models=[] if "scoring_note" in renamed else models, renamed=renamed)
