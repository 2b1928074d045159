"""Reject a reading of a table if an unassigned column is a better candidate for a role.

No check applies to a role that the user has set, to a column or to "none".
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import regex

from helpers.errors import Message, Parameter, UserError
from helpers.tables.columns import (
    NA_STRINGS,
    Columns,
    contains_phrases,
    estimate_word_count,
    find_known_columns,
    format_column_names,
    is_missing,
    make_column_parameter,
)
from helpers.tables.numbers import convert_to_text
from helpers.tables.schema import STRING_COLUMNS
from helpers.tables.stimuli.positions import SENTENCE_END
from helpers.tables.stimuli.spans import Spans, compute_group_indices
from helpers.tables.stimuli.targets import BLANK
from helpers.tables.stimuli.word_rows import WORDS

ID_ROLES = ("sentence_id", "item", "story", "trial")
SAMPLE_ROW_COUNT, SAMPLE_TEXT_COUNT, MAX_CELL_LENGTH = 500, 200, 2000
_LETTER = regex.compile(r"\p{L}")
_NOT_ALPHANUMERIC = regex.compile(r"[^\p{L}\p{N}]+")
_NOT_ALPHANUMERIC_OR_STOP = regex.compile(r"[^\p{L}\p{N}.,;:!?。，、！？]+")
_TRAILING_STOP = regex.compile(r"[.,;:!?。，、！？]\p{P}*\Z", regex.REVERSE)


class ColumnChecker:
    """Compares the assigned `columns` of `table` with the others, except for `explicit_roles`.

    Each check raises `UserError`, with the parameter that selects the better column.
    """

    def __init__(self, table: pd.DataFrame, columns: Columns, explicit_roles: Collection[str]):
        self.table, self.columns, self.explicit_roles = table, columns, explicit_roles
        assigned = [name for names in columns.values() for name in names]
        # In a table that is scored again, the first run's copies of the texts are not candidates.
        added = [name for name in table if str(name).startswith(tuple(STRING_COLUMNS))]
        self.unassigned = table.drop(columns=[*assigned, *added])
        self._rows = np.arange(0, len(table), 1 + len(table) // SAMPLE_ROW_COUNT)

    def _sample_cells(self, name: Any) -> list[str]:
        cells = self.table[name].iloc[self._rows].tolist()
        return [cell[:MAX_CELL_LENGTH].strip() if isinstance(cell, str) else "" for cell in cells]

    @cached_property
    def _string_columns(self) -> dict[Any, list[str]]:
        """Sampled cells of the unassigned columns that mostly have letters, most varied first."""
        samples = {
            name: ["" if cell in NA_STRINGS else cell for cell in self._sample_cells(name)]
            for name in self.unassigned
        }
        names = [
            n for n, cells in samples.items() if _compute_share(map(_LETTER.search, cells)) >= 0.5
        ]
        names.sort(key=lambda name: -sum(map(len, set(samples[name]))))
        return {name: samples[name] for name in names}

    @cached_property
    def _phrase_columns(self) -> dict[Any, list[str]]:
        """The string columns whose cells have several words."""
        return {
            name: cells
            for name, cells in self._string_columns.items()
            if (word_count := _compute_mean_word_count(cells)) >= 3
            or (word_count >= 1.5 and contains_phrases(pd.Series(cells)))
        }

    def check_text_column(self) -> None:
        """Check that the text column does not hold labels while another holds sentences."""
        name = self.columns["text"][0]
        if (
            "text" in self.explicit_roles
            or _compute_mean_word_count(self._sample_cells(name)) >= 1.5
        ):
            return
        for candidate, cells in self._phrase_columns.items():
            if _compute_mean_word_count(cells) >= 3:
                raise UserError(
                    f"The text column {name} holds single words, but {candidate} holds phrases "
                    f"such as {max(cells)!r:.80}. Set ",
                    make_column_parameter("text", candidate),
                    f". To score {name}, set ",
                    make_column_parameter("text", name),
                    ".",
                )

    def check_word_rows(self, fields: pd.DataFrame) -> None:
        """Check that `fields`, which has no text column, has words that can be joined to texts."""
        has_ids = any(role in fields for role in ID_ROLES)
        if "word" in self.columns:
            self._check_for_frames(fields, has_ids)
        if "word" not in fields or not has_ids:
            raise UserError(
                "The table needs a column of sentences (",
                make_column_parameter("text"),
                "), or a column of words (",
                make_column_parameter("word"),
                ") with sentence ids (",
                make_column_parameter("sentence_id"),
                ") or with frames (",
                make_column_parameter("frame"),
                f"). It has: {format_column_names(self.table)}.",
                self._suggest_stimulus_column(),
            )
        if "word" in self.columns and "word" not in self.explicit_roles:
            self._check_word_column()

    def _suggest_stimulus_column(self) -> Message:
        if "word" in self.columns:
            parameter = make_column_parameter("text", self.columns["word"][0])
            return Message(" To score each word with no context, set ", parameter, ".")
        for role, candidates in (("text", self._phrase_columns), ("word", self._string_columns)):
            for name in candidates:
                parameter = make_column_parameter(role, name)
                return Message(f" If {name} holds the stimuli, set ", parameter, ".")
        return Message()

    def _check_for_frames(self, fields: pd.DataFrame, has_ids: bool) -> None:
        """Check that the words are not targets, whose sentences or frames are unassigned."""
        word_name = self.columns["word"][0]
        roles = {
            name: self._classify_phrases(cells) for name, cells in self._phrase_columns.items()
        }
        for role in ("text", "frame"):
            names = [name for name in roles if roles[name] == role]
            if not names or role in self.explicit_roles:
                continue
            cells = self._phrase_columns[names[0]]
            if has_ids and _is_running_text(fields, _compute_mean_word_count(cells)):
                continue
            parts: list[str | Parameter] = [
                f"The words in {word_name} do not form sentences, and {names[0]} holds phrases "
                f"such as {next(filter(None, cells))!r:.80}. To score the words in them, set ",
                make_column_parameter(role, names[0]),
                ".",
            ]
            earlier = list(self.table)[: list(self.table).index(names[0])]
            contexts = [name for name in earlier if roles.get(name) == "context"]
            if contexts and "context" not in {*self.columns, *self.explicit_roles}:
                context = make_column_parameter("context", contexts[-1])
                parts += [f" If {contexts[-1]} is read before it, also set ", context, "."]
            ignore = make_column_parameter(role, "none")
            raise UserError(*parts, " To join the words into texts instead, set ", ignore, ".")

    def _classify_phrases(self, cells: list[str]) -> str:
        """Return the role that `cells` would have for the word column: text, frame or context."""
        words = self._sample_cells(self.columns["word"][0])
        pairs = [(cell, word) for cell, word in zip(cells, words, strict=True) if cell]
        if _compute_share(_get_letters(word) in _get_letters(cell) for cell, word in pairs) >= 0.9:
            return "text"
        is_open = (
            BLANK.search(cell) or cell.endswith(("...", "…")) or not SENTENCE_END.match(cell)
            for cell, _ in pairs
        )
        return "frame" if _compute_share(is_open) > 0.5 else "context"

    def _check_word_column(self) -> None:
        """Check that no column has the same words with their punctuation, case or missing rows."""
        name = self.columns["word"][0]
        words = ["" if cell in NA_STRINGS else cell for cell in self._sample_cells(name)]
        letters = list(map(_get_letters, words))
        for candidate, cells in self._string_columns.items():
            pairs = zip(letters, cells, strict=True)
            if _compute_share(word == _get_letters(cell) for word, cell in pairs if word) < 0.95:
                continue
            is_better = {
                "punctuation": _compute_share(map(_TRAILING_STOP.match, cells))
                > 2 * _compute_share(map(_TRAILING_STOP.match, words)),
                "letter case": _is_mixed_case(cells) and not _is_mixed_case(words),
                # An empty cell is a row error, but NA would be scored as a word.
                "words": self._count_na_strings(candidate) < self._count_na_strings(name),
            }
            if features := [feature for feature in is_better if is_better[feature]]:
                raise UserError(
                    f"The word column {name} lacks {' and '.join(features)} that {candidate} has. "
                    "Set ",
                    make_column_parameter("word", candidate),
                    self._suggest_complete_index(),
                    f". To score {name}, set ",
                    make_column_parameter("word", name),
                    ".",
                )

    def _count_na_strings(self, name: Any) -> int:
        return int(convert_to_text(self.table[name]).isin(NA_STRINGS).sum())

    def _count_missing(self, name: Any) -> int:
        return int(is_missing(convert_to_text(self.table[name])).sum())

    def _suggest_complete_index(self) -> Message:
        for name in self.columns.get("index", []):
            for candidate in find_known_columns(self.unassigned, "index"):
                if self._count_missing(candidate) < self._count_missing(name):
                    return Message(" and ", make_column_parameter("index", candidate))
        return Message()

    def check_joined_texts(self, fields: pd.DataFrame, spans: Spans) -> None:
        """Check that no column shows the texts of `spans`, joined from `fields`, to be wrong."""
        if "word" not in self.columns or not spans.texts:
            return
        if "text" not in self.explicit_roles:
            self._check_for_sentences(spans)
        if "index" not in fields and "index" not in self.explicit_roles and spans.layout == WORDS:
            self._check_for_indices(spans)

    def _check_for_sentences(self, spans: Spans) -> None:
        """Check that no column has a fuller version of the joined texts."""
        span_indices = spans.span_indices[self._rows]
        text_ids = spans.words[span_indices, 0]
        for name, cells in self._phrase_columns.items():
            if self._classify_phrases(cells) != "text":
                continue
            rows = zip(cells, text_ids, span_indices >= 0, strict=True)
            pairs = list(
                dict.fromkeys((cell, i) for cell, i, is_valid in rows if cell and is_valid)
            )
            mismatches = [
                (cell, spans.texts[i])
                for cell, i in pairs[:20]
                if not _is_consistent(
                    cell, spans.contexts[i] if spans.contexts else "", spans.texts[i]
                )
            ]
            if 2 * len(mismatches) > len(pairs[:20]):
                cell, text = mismatches[0]
                raise UserError(
                    f"The rows join to {text!r:.80}, but {name} has {cell!r:.80}. Set ",
                    make_column_parameter("text", name),
                    ". To score the joined rows, set ",
                    make_column_parameter("text", "none"),
                    ".",
                )

    def _check_for_indices(self, spans: Spans) -> None:
        """Check that no column of word indices shows rows to be missing or out of order."""
        span_indices, rows = np.unique(spans.span_indices[: len(self.table)], return_index=True)
        text_ids = spans.words[span_indices, 0]
        is_sampled = (span_indices >= 0) & (text_ids < SAMPLE_TEXT_COUNT)
        rows, text_ids = rows[is_sampled][:50_000], text_ids[is_sampled][:50_000]
        if len(rows) < 6:  # any small integers could pass for indices
            return
        for name in self.unassigned:
            cells = self.unassigned[name].iloc[rows].astype(str).str.strip()
            if not cells.str.fullmatch(r"\d{1,9}(\.0)?").all():
                continue
            by_text = pd.Series(cells.astype(float).to_numpy(int)).groupby(text_ids)
            starts, sizes, steps = by_text.min(), by_text.size(), by_text.diff().dropna()
            is_index = (by_text.nunique() == sizes) & (sizes >= 0.7 * (by_text.max() - starts + 1))
            if (is_index & (starts <= 3) & (sizes > 2)).mean() < 0.8 or (steps == -1).all():
                continue
            is_capitalized = (
                _compute_share(spans.texts[i][:1].isupper() for i in starts.index) > 0.5
            )
            if (steps != 1).any() or starts.nunique() > 1:
                problem = Message(
                    "and its values are out of order or have gaps. Set ",
                    make_column_parameter("index", name),
                )
            elif starts.min() > 1 and not is_capitalized:
                problem = Message(
                    f"and starts at {starts.min()}, so each text lacks its first word, as "
                    f"{spans.texts[0]!r:.80} does. Add those rows, or a column of sentences"
                )
            else:
                continue
            raise UserError(
                f"The column {name} holds word indices, ",
                problem,
                ". To score the rows as they are, set ",
                make_column_parameter("index", "none"),
                ".",
            )


def _compute_share(flags: Any) -> float:
    """Return the share of truthy values in the iterable `flags`, or 0 if it is empty."""
    values = list(map(bool, flags))
    return sum(values) / max(len(values), 1)


def _compute_mean_word_count(cells: list[str]) -> float:
    return float(np.mean([estimate_word_count(cell) for cell in cells if cell] or [0]))


def _get_letters(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text).casefold()


def _is_mixed_case(words: list[str]) -> bool:
    text = "".join(words)
    return text not in (text.lower(), text.upper())


def _is_consistent(cell: str, context: str, text: str) -> bool:
    """Return whether `cell` is part of `context` and `text`, or a passage that includes `text`."""
    cell_key, context_key, text_key = (
        _NOT_ALPHANUMERIC_OR_STOP.sub("", string).casefold() for string in (cell, context, text)
    )
    is_sentence = not text[:1].islower() and bool(SENTENCE_END.match(text))
    return cell_key in context_key + text_key or (is_sentence and text_key in cell_key)


def _is_running_text(fields: pd.DataFrame, frame_word_count: float) -> bool:
    """Return whether the words of `fields` that share their ids mostly form sentences.

    In a cased script, a sentence starts with a capital and has lower-case words. Otherwise it must
    have more distinct words than the candidate frames' mean `frame_word_count`.
    """
    ids = [role for role in ("sentence_id", "item", "story") if role in fields]
    groups = compute_group_indices(
        fields, ids or list(fields.columns.intersection(["participant", "trial"]))
    )
    sample = fields.assign(group=groups)[groups < SAMPLE_TEXT_COUNT]
    if "index" in sample:
        sample = sample.sort_values("index", key=lambda c: pd.to_numeric(c, errors="coerce"))
    is_sentence = []
    for _, cells in sample.groupby("group")["word"]:
        words = [word for cell in cells.iloc[:500] for word in cell.split()]
        initials = "".join(match[0] for match in map(_LETTER.search, words) if match)
        if initials[:1].isupper() or initials[:1].islower():
            is_sentence.append(initials[0].isupper() and not initials.isupper())
        else:
            is_sentence.append(len(set(words)) > frame_word_count)
    return _compute_share(is_sentence) > 0.5
