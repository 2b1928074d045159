"""Read the self-paced reading and maze trials in a results file from Ibex or PCIbex.

The file has no header. Comments name the columns of the lines below them, and the columns differ
between controllers. The first seven are always the reception time, the participant's hash, the
controller, the item number, the element number, the label and the Latin square group.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from helpers.errors import UserError
from helpers.tables.formats.lines import sample_lines, split_lines

_LAYOUT_START = re.compile(
    r"# (?:Columns below this comment|The lines below this comment|\.\.\.First 7\.\.\.)"
)
_COLUMN_COMMENT = re.compile(r"#\s+(?:Col\. )?(\d+)[.:] (.*)")
_INLINE_COLUMN = re.compile(r"\[(\d+)\] (.*?)(?= -- \[|$)")  # after "...First 7..."
_GROUP_LINE = re.compile(r"# Line \d+:")
# Ibex escapes only commas and control characters, so any other % is literal.
_ESCAPE = re.compile("%(2C|0[9AD])")
_REGION_JOINER = r"([^_\s])_"

_FIXED_COLUMNS = ["received", "ip_hash", "controller", "item_number", "element", "label", "group"]
# PCIbex reports a controller's first two columns as Parameter and Value.
_STANDARD_NAMES = {
    "Word number": "word_number",
    "Parameter": "word_number",
    "Word": "word",
    "Value": "word",
    "Reading time": "rt",
    "PennElementType": "element_type",
    "PennElementName": "element_name",
    "Sentence (or sentence MD5)": "sentence",
    "Comments": "comments",
}
_LOGGED_ITEM = r"logged_item_?(?:id|n[or]|num|number)?"
_LOGGED_CONDITION = r"logged_cond(?:ition)?"

type _Layout = dict[int, str]  # column names, by column number from 1


def is_ibex(text: str) -> bool:
    """Return whether the first lines of `text` have Ibex's description of its columns."""
    return any(map(_LAYOUT_START.match, sample_lines(text, 100)))


def read_ibex(path: Path, text: str) -> pd.DataFrame:
    """Return a row of strings for each word or region that was read.

    Args:
        path: The file, for error messages.
        text: Its contents, for which `is_ibex` is true.

    Returns:
        The columns `participant`, `item`, `condition`, `sentence_id`, `word_index`, `word` and
        `rt`; then `received`, `ip_hash`, `item_number`, `label` and `group`; then each other
        column with the prefix `logged_`, so that it takes no role by its name.
    """
    records = _parse_reading_records(path, text)
    words = records["word"].str.replace(_REGION_JOINER, r"\1 ", regex=True).str.strip()
    records = records.assign(word=words)
    trial_ids, word_indices = _number_words(records)
    # A leading or trailing space in a stimulus is displayed as an empty word.
    has_word = words != ""
    records = records.assign(word_index=word_indices.astype(str))[has_word]
    trial_ids = trial_ids[has_word]
    # An item number can stand for another sentence in each list, so texts are identified by words.
    trial_texts = (records["word_index"] + "\t" + records["word"]).groupby(trial_ids).agg("\n".join)
    sentence_ids = pd.Series(pd.factorize(trial_texts)[0] + 1, trial_texts.index)
    table = pd.DataFrame(
        {
            "participant": _identify_participants(records),
            "item": _identify_items(records),
            "condition": _get_logged_column(records, _LOGGED_CONDITION, records["label"]),
            "sentence_id": trial_ids.map(sentence_ids).astype(str),
        }
    )
    names = ["word_index", "word", "rt", "received", "ip_hash", "item_number", "label", "group"]
    table = pd.concat([table, records[names], records.filter(regex="^logged_")], axis=1)
    table.attrs["separator"] = ","
    return table


def _parse_lines(text: str) -> Iterator[tuple[int, list[str], _Layout]]:
    """Yield the line number, the cells and the column names of each data line."""
    # A spreadsheet that saves the file pads the comments with separators, and quotes cells.
    padding = re.search(r"^# Columns below this comment are as follows:([,;\t])", text, re.M)
    layouts: list[_Layout] = [{}]
    data_line_count = 0
    for line_number, line in enumerate(map(str.rstrip, split_lines(text)), start=1):
        cells = next(csv.reader([line], delimiter=padding[1])) if padding else line.split(",")
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        if not cells[0].startswith("#"):
            # After "The lines below this comment are in groups of N", N layouts alternate.
            yield line_number, cells, layouts[data_line_count % len(layouts)]
            data_line_count += 1
            continue
        comment = ",".join(cells)
        if _LAYOUT_START.match(comment):
            columns = _INLINE_COLUMN.findall(comment)
            layouts, data_line_count = [{int(number): name for number, name in columns}], 0
        elif _GROUP_LINE.match(comment) and layouts[-1]:
            layouts.append({})
        elif column := _COLUMN_COMMENT.match(comment):
            # PCIbex repeats only the columns that have changed.
            layouts[-1] = {**layouts[-1], int(column[1]): column[2].rstrip(". ")}


def _name_columns(layout: _Layout) -> list[str]:
    """Return a distinct name for each column, up to PCIbex's final Comments column."""
    names = list(_FIXED_COLUMNS)
    is_pcibex = layout.get(8) == "PennElementType"
    for number in range(len(names) + 1, len(layout) + 8):
        if number not in layout or names[-1] == "comments":
            break
        name = _STANDARD_NAMES.get(layout[number])
        if name is None or name in names or (layout[number] == "Value" and not is_pcibex):
            name = "logged_" + re.sub(r"\W+", "_", layout[number]).strip("_").lower()
        names.append(f"{name}_{number}" if name in names else name)
    return names


def _parse_reading_records(path: Path, text: str) -> pd.DataFrame:
    """Return the decoded lines that have a word and its reading time, by line number."""
    rows: dict[tuple[str, ...], dict[int, list[str]]] = {}
    controllers = set()
    previous_layout = None
    names: tuple[str, ...] = ()
    for line_number, cells, layout in _parse_lines(text):
        if layout is not previous_layout:
            previous_layout, names = layout, tuple(_name_columns(layout))
        record = dict(zip(names, cells, strict=False))
        controller = record.get("element_type", record.get("controller", ""))
        controllers.add(controller)
        has_times = {"word_number", "word", "rt"}.issubset(names)
        if "element_type" in names:  # PCIbex may not rename the columns for other elements
            has_times &= controller.startswith("Controller") or len(cells) < len(_FIXED_COLUMNS) + 2
        is_word = controller.endswith(("DashedSentence", "Maze")) and len(cells) > len(names)
        if not (has_times or is_word):
            continue
        if len(cells) != len(names) or not re.fullmatch(r"[0-9]{1,9}", record["word_number"]):
            raise UserError(
                f"{path.name} is an Ibex results file, but line {line_number} does not match the "
                f"{len(names)} columns that its comments describe. Restore or delete that line."
            )
        rows.setdefault(names, {})[line_number] = cells
    if not rows:
        raise UserError(
            f"{path.name} is an Ibex results file without word-by-word reading times, as "
            f"DashedSentence and Maze write them. It has: {', '.join(sorted(controllers))[:200]}. "
            "Score the table of stimuli instead."
        )
    blocks = (
        pd.DataFrame(records.values(), list(records), list(names))
        for names, records in rows.items()
    )
    records = pd.concat(blocks).sort_index().fillna("").astype(str)
    for name, column in records.items():
        if column.str.contains("%", regex=False).any():
            column = column.str.replace(_ESCAPE, lambda match: chr(int(match[1], 16)), regex=True)
        records[name] = column if name == "word" else column.replace(["NULL", "undefined"], "")
    records["rt"] = records["rt"].replace(["None", "null"], "")  # maze words after an error
    return records


def _number_words(records: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return each record's trial id, and its index from 1 among the non-empty words of the trial.

    The sentences of one trial form one text, since the earlier ones are context for the later.
    Indices derive from the logged numbers, so that a deleted line leaves a gap.
    """

    def differs_from_previous(*names: str) -> pd.Series:
        columns = records.filter(names)
        return (columns != columns.shift()).any(axis=1)

    numbers = records["word_number"].astype(int)
    controllers = records.get("element_type", records["controller"]).fillna("")
    numbers += numbers.groupby(controllers).transform("min") == 0  # Maze counts from 0
    restarts = numbers.diff() <= 0
    starts_element = differs_from_previous("element", "element_name", "sentence", "logged_sentence")
    starts_trial = differs_from_previous("received", "ip_hash", "item_number")
    starts_trial |= restarts & ~starts_element  # the same item twice in succession
    steps = pd.Series(np.where(starts_trial | restarts, numbers, numbers.diff()), records.index)
    trial_ids = starts_trial.cumsum()
    return trial_ids, (steps - (records["word"] == "")).groupby(trial_ids).cumsum().astype(int)


def _identify_participants(records: pd.DataFrame) -> pd.Series:
    """Return the hash, with the reception time if several submissions share it, as in a lab."""
    is_shared = records.groupby("ip_hash")["received"].transform("nunique") > 1
    return records["ip_hash"].mask(is_shared, records["ip_hash"] + "_" + records["received"])


def _identify_items(records: pd.DataFrame) -> pd.Series:
    """Return the logged item, or else the Latin square group, or else the label and item number.

    Ibex's item number differs between the conditions of one item, but its group does not.
    """
    items = _get_logged_column(records, _LOGGED_ITEM, records["group"])
    if (items == "").all():
        return records["item_number"]
    return items.mask(items == "", records["label"] + "_" + records["item_number"])


def _get_logged_column(records: pd.DataFrame, pattern: str, default: pd.Series) -> pd.Series:
    """Return the first column whose name matches `pattern`, with `default` where it is empty."""
    columns = (records[name] for name in records if re.fullmatch(pattern, name))
    column = next(columns, default)
    return column.mask(column == "", default)
