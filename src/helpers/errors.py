"""Errors for invalid user input, and messages that refer to parameters by field."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self


@dataclass(frozen=True)
class Parameter:
    """A reference to the parameter `name` in a message, with a suggested `value` or None."""

    name: str
    value: str | int | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class Message(str):
    """The concatenation of `parts`, which keeps each `Parameter` as a field.

    As a string it spells parameters as Python keywords. The command spells them as flags, with
    `render`. Pass it to `warnings.warn`, or as a part of another message: an f-string or `+`
    returns a plain string without the fields.
    """

    parts: tuple[str | Parameter, ...]

    def __new__(cls, *parts: str | Parameter) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        nested = (part.parts if isinstance(part, Message) else [part] for part in parts)
        message.parts = tuple(part for group in nested for part in group)
        return message

    def render(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Return the text with each parameter spelled by `format_parameter`."""
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else str(part)
            for part in self.parts
        )


class UserError(ValueError):
    """An invalid input, parameter or model. `parts` are concatenated into a `Message`.

    Example: `UserError("The workbook has two sheets. Set ", Parameter("sheet"), " to one.")`
    """

    def __init__(self, *parts: str | Parameter) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)

    def __str__(self) -> str:
        return str(self.message)

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that the message refers to, in order."""
        return [part for part in self.message.parts if isinstance(part, Parameter)]

    def _render_traceback_(self) -> list[str]:
        # IPython displays this instead of the stack trace.
        return [f"{type(self).__name__}: {self}"]


class UnreachableError(UserError):
    """A download failed with a connection error. The build can skip the chapter."""


def is_integer(value: Any) -> bool:
    """Return whether `value` is an integer of any numeric type: 5, NumPy's 5, or R's 5.0."""
    number: Any = value
    return isinstance(value, Real) and not isinstance(value, bool) and number % 1 == 0


def check_flag(name: str, value: Any) -> None:
    """Raise `UserError` unless `value`, of the parameter `name`, is a Boolean."""
    # The string "False" is truthy, so it must be rejected.
    if value not in (True, False):
        raise UserError(Parameter(name), f" must be True or False, not {value!r}.")


def validate_integer(name: str, value: Any, low: int) -> int:
    """Return `value`, of the parameter `name`, as an int. Raise `UserError` if below `low`."""
    if not is_integer(value) or value < low:
        raise UserError(Parameter(name), f" must be a whole number, {low} or more, not {value!r}.")
    return int(value)
