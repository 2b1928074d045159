"""`improbable score`: `score_table` from a shell. Imports are lazy, so that --help is fast."""

import argparse
import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from helpers.tables.stimuli.reader import Stimuli

COLUMN_HELP = {
    "text": "sentences; several, for pairs or versions",
    "word": "targets, or the word or region of each row",
    "index": "word numbers",
    "start": "where a target starts, in characters from 0",
    "end": "one past where it ends",
    "context": "text that is read before the sentence",
    "frame": "sentences with a blank, or openings, for the targets",
    "region": "region numbers, or several columns that each hold a region",
    "sentence_id": "what tells the texts apart, in rows of words",
    "story": "stories, within which ids start again",
    "trial": "trials, as in a Data Viewer report",
    "participant": "readers",
    "item": "items",
    "condition": "the versions of an item",
}
_CORRECTIONS: dict[str, bool | str] = {"word": True, "space": "space", "none": False}
_READER_OPTIONS = ("first_index", "sep", "whole", "verbatim", "skip_bad_rows", "encoding", "sheet")
DRY_RUN_TEXT_COUNT, MAX_DISPLAY_LENGTH = 5, 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `improbable score` to `parser`."""
    parser.usage = "%(prog)s FILE [--model MODEL] [-o OUTPUT] [options]"
    parser.description = (
        "Give a table of stimuli back with surprisal, entropy, frequency, length and position. Its "
        "rows may be sentences, targets in sentences or frames, words, regions or pairs."
    )
    parser.epilog = "Example: improbable score stimuli.csv --model gpt2 -o scored.tsv"
    add_argument = parser.add_argument
    add_argument(
        "file", type=Path, metavar="FILE", help="CSV, TSV, xlsx, JSON Lines, Parquet or text"
    )
    add_argument("-m", "--model", default="gpt2", help="a hub id or a directory (default: gpt2)")
    add_argument(
        "-o", "--output", type=Path, help="a .tsv, .csv, .parquet or .xlsx (default: print TSV)"
    )
    add_argument(
        "--language", default="en", help="for frequencies: en (default), de, zh, yue and so on"
    )
    add_argument(
        "--skip-bad-rows", action="store_true", help="score the rest, and note why in these"
    )
    add_argument("--dry-run", action="store_true", help="show how the file is read; load no model")
    add_argument("-q", "--quiet", action="store_true", help="do not say how the table was read")

    description = (
        "By default they are found by name. Separate several with commas. 'none' means none."
    )
    add_argument = parser.add_argument_group("columns", description).add_argument
    for role, help_text in COLUMN_HELP.items():
        add_argument(f"--{role.replace('_', '-')}-column", metavar="NAME", help=help_text)

    add_argument = parser.add_argument_group("reading the file").add_argument
    add_argument(
        "--whole", action="store_true", help="score each sentence as one, not word by word"
    )
    add_argument("--first-index", type=int, choices=[0, 1], help="the index of a first word")
    add_argument("--sep", help="what joins words: ' ' or '' (default: by the script)")
    add_argument("--encoding", default="utf-8", help="of a text file with no byte-order mark")
    add_argument("--sheet", help="of a workbook that has several")

    add_argument = parser.add_argument_group("scoring").add_argument
    add_argument("--unit", choices=["bits", "nats"], default="bits", help="(default: bits)")
    add_argument(
        "--correction",
        choices=list(_CORRECTIONS),
        default="word",
        help="what ends a target: any word boundary (default), a space as published, or nothing",
    )
    add_argument(
        "--verbatim", action="store_true", help="score the characters as typed, even markup"
    )
    add_argument(
        "--no-start-token", action="store_true", help="leave each first word without a value"
    )
    add_argument("--no-cache", action="store_true", help="neither read nor write cached scores")
    add_argument("--revision", help="a branch, tag or commit of the model")
    add_argument("--device", default="auto", help="auto (default), cpu, mps, cuda or cuda:N")
    add_argument(
        "--dtype", default="float32", help="float32 (default), float64, bfloat16 or float16"
    )
    add_argument("--window", type=int, help="the most tokens that the model sees at once")
    add_argument("--trust-remote-code", action="store_true", help="run the model's own Python code")


def run_score_command(options: argparse.Namespace) -> None:
    """Score the file in `options`, the parsed arguments, or with `dry_run` only describe it."""
    from helpers.tables.schema import select_scores
    from helpers.tables.stimuli.reader import read_stimuli
    from helpers.tables.writing import check_output_path, save_table

    source, output = options.file.expanduser(), options.output and options.output.expanduser()
    if output:
        check_output_path(output, source)
    names = [*_READER_OPTIONS, *(f"{role}_column" for role in COLUMN_HELP)]
    stimuli = read_stimuli(source, options.language, **{n: getattr(options, n) for n in names})
    if options.dry_run:
        lines = list(_describe_stimuli(stimuli, DRY_RUN_TEXT_COUNT, options.verbatim))
        is_skipped = sum((notes != "") & (notes != "empty") for notes in stimuli.notes.values()) > 0
        if skipped_count := len(set(stimuli.row_indices[is_skipped])):
            lines.append(f"Rows that would be skipped: {skipped_count:,}.")
        # UTF-8 in every locale, like the TSV output.
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
        sys.stdout.buffer.flush()
        return
    if not options.quiet:
        print(*_describe_stimuli(stimuli, 1, options.verbatim), sep="\n", file=sys.stderr)

    with _pause_garbage_collection():
        # torch is imported only after the table has been validated.
        from helpers.lm.load import load_model
        from helpers.tables.score_table import score_table

        lm = load_model(
            options.model,
            options.revision,
            options.device,
            options.dtype,
            window=options.window,
            start_token=not options.no_start_token,
            trust_remote_code=options.trust_remote_code,
        )
    scored = score_table(
        lm,
        stimuli,
        unit=options.unit,
        correction=_CORRECTIONS[options.correction],
        cache=not options.no_cache,
        verbatim=options.verbatim,
    )
    del lm
    save_table(scored, output, stimuli)
    if not options.quiet:
        notes = select_scores(scored, stimuli.table.columns).filter(regex="^scoring_note")
        if note_count := (notes != "").any(axis=1).sum():
            print(f"Rows with a scoring_note: {note_count:,}.", file=sys.stderr)


def _describe_stimuli(stimuli: "Stimuli", text_count: int, verbatim: bool) -> Iterator[str]:
    """Yield lines on the layout, the roles, the index base and the first `text_count` texts."""
    import numpy as np

    from helpers.tables.stimuli.layouts import WHOLE_TEXTS
    from helpers.text import normalise_text

    def format_text(text: str) -> str:
        text = text if verbatim else normalise_text(text)
        return text if len(text) <= MAX_DISPLAY_LENGTH else f"{text[:MAX_DISPLAY_LENGTH]}…"

    roles = (f"{role} = {', '.join(map(str, names))}" for role, names in stimuli.columns.items())
    yield f"Read as: {stimuli.layout}. Columns: {'; '.join(roles)}."
    assigned = {name for names in stimuli.columns.values() for name in names}
    if unassigned := [str(name) for name in stimuli.table if name not in assigned]:
        yield f"Columns without a role: {format_text(', '.join(unassigned))}."
    if stimuli.first_index is not None:
        yield f"Word indices start at {stimuli.first_index}."
    yield f"Rows: {len(stimuli.table):,}. Different texts: {len(stimuli.texts):,}."
    span_indices = np.column_stack(list(stimuli.span_indices.values())).ravel()
    spans = stimuli.spans.iloc[span_indices[span_indices >= 0]]
    for number, span in enumerate(
        spans.drop_duplicates("text_id")[:text_count].to_dict("records"), 1
    ):
        yield f"Text {number}: {format_text(''.join(stimuli.texts[span['text_id']]))}"
        if stimuli.has_targets and stimuli.layout != WHOLE_TEXTS:
            yield f"  Target: {format_text(span['word'])}"


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Importing torch creates a million long-lived objects, and scanning them takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if "triton" in sys.modules:  # its bindings report frozen objects as leaks at exit
            atexit.register(gc.unfreeze)
        gc.enable()
