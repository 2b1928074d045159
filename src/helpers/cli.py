"""The `improbable` command. It exits with 1 for bad input, 2 for bad arguments, 130 on Ctrl-C."""

import argparse
import os
import shlex
import sys
import warnings
from pathlib import Path

from helpers.commands import check, score
from helpers.errors import Message, Parameter, UserError


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="improbable", description="Score and check your own data, or build Improbable Words."
    )
    add_command = parser.add_subparsers(dest="command", required=True).add_parser
    score.add_arguments(
        add_command("score", help="add surprisal and frequency to a file of stimuli")
    )
    check.add_arguments(add_command("check", help="run the confound check on a scored table"))
    build_parser = add_command("build", help="execute the chapters and render the book")
    store_parser = add_command("store", help="compute the stored runs that data/runs lacks")
    push_parser = add_command("push", help="push the built notebooks to a branch that Colab opens")
    for subparser in (build_parser, store_parser):
        subparser.add_argument("chapters", nargs="*", metavar="CHAPTER", help="by default, all")
    for subparser in (build_parser, push_parser):
        subparser.add_argument(
            "--out", type=Path, default="_build", metavar="DIR", help="use DIR/html"
        )
    store_parser.add_argument(
        "--remake", action="store_true", help="compute the existing ones anew too"
    )
    push_parser.add_argument("remote", nargs="?", default="origin")
    add_argument = build_parser.add_argument
    add_argument("--strict", action="store_true", help="fail if a download cannot be reached")
    add_argument(
        "--repository", metavar="URL", help="where the site's notebooks install the book from"
    )
    add_argument("--commit", help="the commit that they install; by default the checkout's")
    add_argument = build_parser.add_mutually_exclusive_group().add_argument
    add_argument("--sample", action="store_true", help="a quick run on sample data; no result")
    add_argument("--publish", action="store_true", help="also update notebooks/*.ipynb")
    return parser


def format_flag(parameter: Parameter) -> str:
    """Return `parameter` as a command-line flag, followed by its shell-quoted value if any."""
    flag = "--" + parameter.name.replace("_", "-")
    if parameter.value is None or parameter.value is True:
        return flag
    return f"{flag} {shlex.quote(str(parameter.value))}"


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    argument = message.args[0] if isinstance(message, Warning) and message.args else message
    text = argument.render(format_flag) if isinstance(argument, Message) else message
    print(f"warning: {text}", file=sys.stderr)


def _dispatch_command(options: argparse.Namespace) -> None:
    if options.command in ("score", "check"):
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            if options.command == "score":
                score.run_score_command(options)
            else:
                check.run_check_command(options, format_flag)
        return
    try:
        from improbable_book.site import commands
    except ModuleNotFoundError as error:
        raise UserError(
            f'{options.command} needs {error.name}. Install the book extra: pip install ".[book]"'
        ) from error
    commands.run_book_command(options)


def main(arguments: list[str] | None = None) -> None:
    """Run the command with `arguments`, by default those of `sys.argv`."""
    try:
        _dispatch_command(_build_parser().parse_args(arguments))
    except BrokenPipeError:  # as after `| head`. Flushing at exit would raise it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except UserError as error:
        sys.exit(f"improbable: {error.message.render(format_flag)}")
    except OSError as error:
        sys.exit(f"improbable: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
