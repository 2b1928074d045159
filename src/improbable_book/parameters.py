"""Validate a chapter's parameters before any work starts, and find those that are not defaults."""

import ast
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helpers.errors import Parameter, UserError, is_integer
from helpers.files import is_writable_directory
from improbable_book.paths import ROOT
from improbable_book.run_config import BUILD_PARAMETER

# Every chapter imports this module first. Text progress bars are intended: widgets need a network.
warnings.filterwarnings("ignore", "IProgress not found")


@dataclass(frozen=True)
class Rule:
    """How to validate one parameter.

    Attributes:
        description: The valid values, for an error message.
        is_valid: The predicate on the parsed value.
        parse: Converts the value from papermill or a Colab form, before validation.
        normalise: Converts a valid value to the form that the chapter uses.
    """

    description: str
    is_valid: Callable[[Any], bool]
    parse: Callable[[Any], Any] = lambda value: value
    normalise: Callable[[Any], Any] = lambda value: value


def _parse_text(value: Any) -> Any:
    # papermill converts a name such as 2027 to a number.
    if isinstance(value, list):
        return list(map(_parse_text, value))
    return str(value) if isinstance(value, int | float) else value


def _parse_integer(value: Any) -> Any:
    return int(value) if is_integer(value) else value


def make_integer_rule(low: int, high: int) -> Rule:
    """Return a rule for an integer from `low` to `high`, inclusive."""
    return Rule(
        f"a whole number from {low:,} to {high:,}",
        lambda value: is_integer(value) and low <= value <= high,
        _parse_integer,
    )


def make_choice_rule(*choices: str | bool) -> Rule:
    """Return a rule for a value in `choices`."""
    return Rule(f"one of {', '.join(map(repr, choices))}", lambda value: value in choices)


def make_optional_rule(rule: Rule) -> Rule:
    """Return `rule`, extended to None. An empty string is None too, unless `rule` accepts it."""
    return Rule(
        f"{rule.description}, or None",
        lambda value: value is None or rule.is_valid(value),
        lambda v: None if v in ("", "None") and not rule.is_valid("") else rule.parse(v),
    )


def _split_names(value: Any) -> list[str]:
    """Return the distinct names in `value`, a list or a comma-separated string."""
    parts = value if isinstance(value, list) else str(value).split(",")
    return list(dict.fromkeys(str(part).strip() for part in parts))


def make_list_rule(pattern: str, description: str) -> Rule:
    """Return a rule for a list whose items match the regex `pattern`, as `description` says."""
    return Rule(
        f"{description}, separated by commas",
        lambda value: value != [] and all(re.fullmatch(pattern, n) for n in _split_names(value)),
        _parse_integer,
        _split_names,
    )


def make_integer_list_rule(pattern: str, description: str) -> Rule:
    """Return the list rule for `pattern` and `description`, normalised to sorted integers."""
    rule = make_list_rule(pattern, description)
    return replace(rule, normalise=lambda value: sorted(set(map(int, _split_names(value)))))


def _parse_limits(value: Any) -> Any:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    try:
        return tuple(None if str(p).strip().lower() in ("", "none") else float(p) for p in parts)
    except (TypeError, ValueError):
        return value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_valid_output_dir(value: Any) -> bool:
    return _is_text(value) and is_writable_directory(Path(value))


_TEXT_RULE = Rule("some text", _is_text, _parse_text)
_FLAG_RULE = Rule("True or False", lambda value: isinstance(value, bool))
NAMES_RULE = Rule(
    "a list of names, or names separated by commas",
    lambda v: _is_text(v) or (isinstance(v, list) and bool(v) and all(map(_is_text, v))),
    _parse_text,
    _split_names,
)
COLUMNS_RULE = make_optional_rule(
    NAMES_RULE
)  # not split, since a column's name may contain a comma
LIMITS_RULE = Rule(
    "two numbers separated by a comma, of which one may be empty",
    lambda value: isinstance(value, tuple) and len(value) == 2,
    _parse_limits,
)
# These have the same meaning in every chapter.
SHARED_PARAMETERS = ["model", "models", "revision", "device", "dtype", "seed", "n_resamples"]
SHARED_PARAMETERS += ["scheduler", "output_dir", "recompute", "sample"]
# These configure execution, and do not change the results.
_EXECUTION_PARAMETERS = {"device", "scheduler", "output_dir", "recompute", "encoding"}
_DEFAULT_RULES = {
    "models": NAMES_RULE,
    "dtype": make_choice_rule("float32", "bfloat16", "float16", "float64"),
    "seed": make_integer_rule(0, 2**32 - 1),
    "n_resamples": make_integer_rule(100, 100_000),
    "output_dir": Rule("a directory that can be written to", _is_valid_output_dir, _parse_text),
}


def _read_defaults(chapter: str) -> dict[str, Any]:
    """Read the defaults from the packaged source, since Colab's form edits the cell itself."""
    cells = (ROOT / "notebooks" / f"{chapter}.py").read_text(encoding="utf-8").split("\n# %%")
    (cell,) = (cell for cell in cells if '"parameters"' in cell.partition("\n")[0])
    assignments: list[Any] = ast.parse(cell.partition("\n")[2]).body
    return {node.targets[0].id: ast.literal_eval(node.value) for node in assignments}


def _get_default_rule(name: str, default: Any) -> Rule:
    if name in _DEFAULT_RULES:
        return _DEFAULT_RULES[name]
    if name.endswith("_seeds"):
        return make_integer_list_rule("[0-9]{1,9}", "whole numbers")
    if isinstance(default, bool):
        return _FLAG_RULE
    return _TEXT_RULE if default else make_optional_rule(_TEXT_RULE)


def validate_parameters(
    chapter: str, namespace: dict[str, Any], custom_rules: dict[str, Rule]
) -> list[str]:
    """Validate each parameter, and replace it in `namespace` with its normalised value.

    Args:
        chapter: The chapter's name.
        namespace: The notebook's globals.
        custom_rules: Rules by parameter name. Strings and Booleans have a default rule.

    Returns:
        The parameters that differ from their defaults and can change the results.
    """
    defaults = _read_defaults(chapter)
    rules = {name: _get_default_rule(name, value) for name, value in defaults.items()}
    rules |= custom_rules
    # papermill only logs an unknown name, and the chapter would then run with the default.
    injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    known = {*rules, BUILD_PARAMETER}
    for node in ast.walk(ast.parse("\n".join(injected))):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id not in known:
            raise UserError(
                f"This chapter has no parameter {node.id}. It takes {', '.join(rules)}."
            )
    changed_names = []
    for name, rule in rules.items():
        value = rule.parse(namespace[name])
        if not rule.is_valid(value):
            requirement = f" must be {rule.description}, not {namespace[name]!r}."
            raise UserError("The parameter ", Parameter(name), requirement)
        namespace[name] = rule.normalise(value)
        if name not in defaults or namespace[name] != rule.normalise(rule.parse(defaults[name])):
            changed_names.append(name)
    return [name for name in changed_names if name not in _EXECUTION_PARAMETERS]
