"""`improbable check`: `confound_check` from a shell. It never imports torch."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from helpers.errors import Parameter, UserError

if TYPE_CHECKING:
    from helpers.analysis.export import Checks

MANIFEST_NAME = ".check.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `improbable check` to `parser`."""
    parser.usage = "%(prog)s FILE --outcome NAME [-o DIR] [options]"
    parser.description = (
        "Test whether surprisal predicts an outcome when frequency, length, position, repetition "
        "and the word itself are held fixed."
    )
    parser.epilog = "Example: improbable check scored.tsv --outcome rt --spillover 2 -o results"
    add_argument = parser.add_argument
    add_argument("file", type=Path, metavar="FILE", help="a table from `improbable score`")
    add_argument(
        "--outcome",
        required=True,
        metavar="NAME",
        help="the column to predict: numbers or two labels. Separate several with commas",
    )
    add_argument(
        "-o",
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="also write check.tsv, analysis.tsv, analysis.R and methods.txt",
    )

    add_argument = parser.add_argument_group("the regression").add_argument
    add_argument("--covariates", metavar="NAMES", help="further columns to hold fixed")
    add_argument(
        "--spillover",
        type=int,
        choices=[0, 1, 2],
        default=0,
        help="sum the slopes of the word and of this many previous words (default: 0)",
    )
    add_argument("--transform", choices=["log"], help="fit the outcome's natural logarithm")
    add_argument(
        "--trim",
        nargs=2,
        type=_parse_bound,
        metavar=("LOW", "HIGH"),
        help="exclude outcomes outside these bounds; either may be 'none'",
    )
    add_argument(
        "--surprisal",
        metavar="NAME",
        help="the column or model to test (default: each model that the table was scored with)",
    )
    for role in ("participant", "item"):
        add_argument(
            f"--{role}-column", metavar="NAME", help="(default: as when scored); 'none' means none"
        )

    add_argument = parser.add_argument_group("reading the file").add_argument
    add_argument("--encoding", default="utf-8", help="of a text file with no byte-order mark")
    add_argument("--sheet", help="of a workbook that has several")


def _parse_bound(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor 'none'") from None


def run_check_command(
    options: argparse.Namespace, format_parameter: Callable[[Parameter], str]
) -> None:
    """Print the check of each model and outcome, and save the result files if requested.

    Args:
        options: The parsed arguments.
        format_parameter: Spells a parameter that the report mentions as a flag.
    """
    from helpers.analysis.check import confound_check
    from helpers.analysis.export import name_analysis_files
    from helpers.tables.columns import resolve_column_names
    from helpers.tables.reading import TEXT_COLUMNS, convert_numeric_columns, read_cells
    from helpers.tables.schema import STRING_COLUMNS, read_schema

    source, text_columns = options.file.expanduser(), [*TEXT_COLUMNS, *STRING_COLUMNS]
    # Unlike `read_table`, this keeps the file's row numbers for error messages.
    cells = read_cells(source, [*text_columns, "scored_text_id"], options.encoding, options.sheet)
    scored = convert_numeric_columns(cells, text_columns)
    del cells
    labels: list[Any] = [options.surprisal] if options.surprisal else read_schema(scored).models
    checks = {
        (model or "surprisal", outcome): confound_check(
            scored,
            outcome,
            options.covariates,
            options.spillover,
            surprisal=model,
            participant_column=options.participant_column,
            item_column=options.item_column,
            transform=options.transform,
            trim=options.trim and tuple(options.trim),
        )
        for model in labels or [None]
        for outcome in resolve_column_names(scored, options.outcome)
    }
    sections = [
        (f"== {model}: {outcome} ==\n" if len(checks) > 1 else "")
        + check.summary().render(format_parameter)
        for (model, outcome), check in checks.items()
    ]
    if options.output_dir:
        _save_results(checks, options.output_dir.expanduser(), source)
        lines = [
            f"Mixed model of {outcome} on {model}: Rscript {options.output_dir / stem}.R"
            for (model, outcome), stem in name_analysis_files(checks).items()
        ]
        sections.append("\n".join([f"Wrote the results to {options.output_dir}.", *lines]))
    sys.stdout.buffer.write(("\n\n".join(sections) + "\n").encode())  # UTF-8 in every locale
    sys.stdout.buffer.flush()


def _save_results(checks: "Checks", directory: Path, source: Path) -> None:
    """Replace the previous run's files in `directory`, but never `source` or any other file."""
    from helpers.analysis.export import build_file_writers
    from helpers.files import is_writable_directory, remove_files, write_atomically

    if not is_writable_directory(directory):
        raise UserError(Parameter("output_dir", str(directory)), " is not a writable directory.")
    directory = directory.resolve()
    try:
        previous_names = set(json.loads((directory / MANIFEST_NAME).read_text(encoding="utf-8")))
    except (FileNotFoundError, ValueError):
        previous_names = set()
    writers = build_file_writers(checks)
    if methods := list(dict.fromkeys(filter(None, (check.method for check in checks.values())))):
        paragraph = f"{' '.join(methods)} We used improbable-words {version('improbable-words')}.\n"
        writers["methods.txt"] = partial(Path.write_text, data=paragraph, encoding="utf-8")
    names = sorted(writers)
    for path in filter(Path.exists, (directory / name for name in [*names, *previous_names])):
        if path.samefile(source) or path.name not in previous_names:
            reason = "is the input" if path.samefile(source) else "is not from an earlier check"
            raise UserError(
                f"The results would replace {path}, which {reason}. Choose another ",
                Parameter("output_dir"),
                ".",
            )
    writers[MANIFEST_NAME] = partial(Path.write_text, data=json.dumps(names), encoding="utf-8")
    with ExitStack() as stack:  # no file is replaced until all are written
        for name, write_file in writers.items():
            write_file(stack.enter_context(write_atomically(directory / name)))
    remove_files(directory, previous_names - set(names))
