"""A scored table under canonical names, with integer codes for its texts, items and stimuli."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from helpers.errors import Parameter, UserError
from helpers.frequency import count_earlier_occurrences, encode_word_forms
from helpers.tables.columns import (
    find_columns,
    find_known_columns,
    format_column_names,
    parse_column_overrides,
    resolve_column_names,
)
from helpers.tables.formats.header import normalize_column_name
from helpers.tables.numbers import convert_to_text, parse_numbers
from helpers.tables.schema import (
    GROUPING_ROLES,
    LAG_COLUMNS,
    LAGS,
    LEXICAL_COLUMNS,
    POSITION_COLUMNS,
    REPETITION_COLUMNS,
    Schema,
    read_schema,
)

MIN_ITEM_COUNT = 10
_REQUIRED_COLUMNS = ["scored_text_id", "surprisal", *LEXICAL_COLUMNS]
_OPTIONAL_COLUMNS = ["n_words", "frequency_from_parts", *POSITION_COLUMNS, *LAG_COLUMNS]
_OPTIONAL_COLUMNS += REPETITION_COLUMNS


def find_single_column(scored: pd.DataFrame, name: Any, parameter: str) -> Any:
    """Return the one column of `scored` that `name`, the value of `parameter`, refers to."""
    if len(columns := resolve_column_names(scored, name)) != 1:
        raise UserError(Parameter(parameter), f" takes one column at a time, not {name!r}.")
    return columns[0]


def select_analysis_rows(
    scored: pd.DataFrame, surprisal: str | None = None, **column_names: Any
) -> pd.DataFrame:
    """Select the rows of a scored table that have a score and are not bare punctuation.

    Args:
        scored: The result of `score_table`, or a saved copy.
        surprisal: The column or the model label to take surprisal from, at every lag. By default
            it is the column that `score_table` added.
        **column_names: Roles such as `participant_column`, which override the table's schema.

    Returns:
        The added columns under their canonical names, indexed by row position in `scored`, with
        `participant` and `condition` labels if those roles are filled. `text`, `stimulus` and
        `item` are integer codes for texts, scored spans and groups of related texts. Where a lag
        of `surprisal` had to be looked up in other rows, `prev_is_unknown` or `prev2_is_unknown`
        marks the rows whose previous word has no row. If the rows are words, `form`, `prev_form`
        and `prev2_form` are integer codes for word forms.
    """
    if not isinstance(scored, pd.DataFrame):
        raise UserError(
            f"scored must be the DataFrame that score_table returns, not a {type(scored).__name__}."
        )
    schema = read_schema(scored)
    columns = {
        name: schema.find_column(scored, name) for name in [*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS]
    }
    columns |= _find_surprisal_columns(scored, schema, surprisal)
    if missing := [name for name in _REQUIRED_COLUMNS if columns[name] is None]:
        raise UserError(
            f"The check needs score_table's column {missing[0]}. "
            f"The table has: {format_column_names(scored)}."
        )
    data = pd.DataFrame(
        {name: parse_numbers(scored[c]).to_numpy() for name, c in columns.items() if c is not None}
    )
    word_column = schema.find_column(scored, "scored_word")
    data["word"] = 0 if word_column is None else pd.factorize(scored[word_column])[0]
    word_columns = find_known_columns(scored, "word") if word_column is None else [word_column]
    if word_columns and "position_in_text" in data:
        data["form"] = encode_word_forms(scored[word_columns[0]])
        if "earlier_occurrences" not in data:  # version 0.1.0 did not add this column
            words = data.rename(columns={"scored_text_id": "text_id"})
            data["earlier_occurrences"] = count_earlier_occurrences(words)
    roles = _resolve_roles(scored, schema, column_names)
    for role in roles.keys() & {"participant", "item", "condition"}:
        labels = convert_to_text(scored[roles[role][0]]).str.strip()
        data[role] = labels.mask(labels == "").array
    data = _fill_lagged_columns(data[data["length"] > 0])
    data = data[data["surprisal"].notna()].copy()
    if len(orphans := data[data["scored_text_id"].isna()]):
        raise UserError(
            f"Row {scored.index[orphans.index[0]]}: {columns['surprisal']} is "
            f"{orphans['surprisal'].iloc[0]:g}, but {columns['scored_text_id']} is empty. Remove "
            "rows that were added after scoring, such as totals."
        )
    stimulus_key = data.columns.intersection(["scored_text_id", "position_in_text", "word"])
    data["stimulus"] = _number_groups(data, list(stimulus_key))
    data["text"] = pd.factorize(data.pop("scored_text_id"))[0]
    data["item"] = _merge_linked_items(data) if "item" in data and len(data) else data["text"]
    return data.drop(columns="word")


def find_surprisal_unit(scored: pd.DataFrame, surprisal: str | None) -> str | None:
    """Return "bits" or "nats", or None if `surprisal` names a column that is the user's own."""
    schema = read_schema(scored)
    labels: list[Any] = schema.models or [None]
    added = [schema.find_column(scored, "surprisal", model) for model in labels]
    column = _find_surprisal_columns(scored, schema, surprisal)["surprisal"]
    return schema.unit if column in added else None


def assign_clusters(data: pd.DataFrame) -> tuple[pd.Series, str]:
    """Return the jackknife cluster of each row of `data`, and the clusters' plural name.

    Clusters are items, or consecutive blocks of words if there are only a few long texts.
    """
    if data["item"].nunique() >= MIN_ITEM_COUNT or "position_in_text" not in data:
        return data["item"], "items"
    stimuli = data.drop_duplicates("stimulus").sort_values(["item", "text", "position_in_text"])
    block = stimuli.groupby("item").cumcount() // max(50, len(stimuli) // 40)
    if not block.any():
        return data["item"], "items"
    codes = _number_groups(stimuli.assign(block=block), ["item", "block"])
    return data["stimulus"].map(pd.Series(codes, stimuli["stimulus"])), "stretches of text"


def _number_groups(data: pd.DataFrame, key: list[str]) -> np.ndarray:
    return data.groupby(key, sort=False, dropna=False).ngroup().to_numpy()


def _find_surprisal_columns(
    scored: pd.DataFrame, schema: Schema, surprisal: str | None
) -> dict[str, Any]:
    """Map `surprisal` and its lags to columns that all come from one model, or to None."""
    names = ["surprisal", *(f"{lag}_surprisal" for lag in LAGS)]
    labels: list[Any] = schema.models or [None]
    by_model = {
        model: {name: schema.find_column(scored, name, model) for name in names} for model in labels
    }
    if surprisal in labels and surprisal not in scored:
        return by_model[surprisal]
    if surprisal is None:
        choices = " or ".join(repr(columns["surprisal"]) for columns in by_model.values())
        raise UserError(
            "The table has several models' scores. Set ", Parameter("surprisal"), f" to {choices}."
        )
    column = find_single_column(scored, surprisal, "surprisal")
    for columns in by_model.values():
        if columns["surprisal"] == column:
            return columns
    added = {name for columns in by_model.values() for name in columns.values()}
    user_lags = {f"{lag}_surprisal": f"{lag}_{column}" for lag in LAGS}
    return {"surprisal": column} | {
        name: lag_column if lag_column in scored and lag_column not in added else None
        for name, lag_column in user_lags.items()
    }


def _fill_lagged_columns(data: pd.DataFrame) -> pd.DataFrame:
    """Look up each lag that has no column, of surprisal, form or repetition, in other rows."""
    lags = [lag for lag in LAGS if f"{lag}_length" in data]
    names = list(data.filter(["surprisal", "form", "earlier_occurrences"]))
    if not lags or "position_in_text" not in data or data.empty:
        return data
    # A span's key combines its text and position.
    stride = (data["position_in_text"] + data.get("n_words", 1)).max() + 1
    start = data["scored_text_id"] * stride + data["position_in_text"]
    aggregations = {name: "mean" if name == "surprisal" else "first" for name in ["start", *names]}
    spans_by_end = (
        data.assign(start=start).groupby(start + data.get("n_words", 1)).agg(aggregations)
    )
    for lag in LAGS:
        previous = spans_by_end.reindex(start).set_axis(data.index)
        start = previous["start"]
        if lag not in lags:
            continue
        lagged = {f"{lag}_{name}": previous[name] for name in names if f"{lag}_{name}" not in data}
        if f"{lag}_surprisal" in lagged:
            lagged[f"{lag}_is_unknown"] = start.isna() & data[f"{lag}_length"].notna()
        if "form" in names:
            # The word before a target has no row, so its frequency and length identify its form.
            key = list(data.filter([f"{lag}_{name}" for name in LEXICAL_COLUMNS]))
            lagged[f"{lag}_form"] = previous["form"].mask(
                start.isna(), -1 - _number_groups(data, key)
            )
        data = data.assign(**lagged)
    return data


def _resolve_roles(
    scored: pd.DataFrame, schema: Schema, column_names: dict[str, Any]
) -> dict[str, list]:
    """Return each grouping role's columns: from `column_names`, the schema or the usual names."""
    available = set(map(normalize_column_name, scored))
    explicit_roles: dict[str, Any] = {
        role: columns or "none"
        for role, columns in schema.roles.items()
        if available.issuperset(map(normalize_column_name, columns))
    }
    explicit_roles |= parse_column_overrides(column_names)
    roles = find_columns(scored, explicit_roles, GROUPING_ROLES)
    # The versions of a sentence share its id, unless ids restart in each story.
    has_item_or_story = {"item", "story"} & {*roles, *explicit_roles}
    if len(roles.get("sentence_id", [])) == 1 and not has_item_or_story:
        roles["item"] = roles["sentence_id"]
    return roles


def _merge_linked_items(data: pd.DataFrame) -> np.ndarray:
    """Return each row's connected component in the bipartite graph of texts and item labels."""
    text, item = data["text"].to_numpy(), pd.factorize(data["item"])[0]
    text_count = text.max() + 1
    node_count = text_count + item.max() + 1
    edges = (text[item >= 0], text_count + item[item >= 0])
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(node_count, node_count))
    return pd.factorize(connected_components(graph, directed=False)[1][text])[0]
