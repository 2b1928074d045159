"""Temporary changes to shared state that are reverted even after a KeyboardInterrupt."""

from collections.abc import Callable
from functools import partial
from typing import Any

# Idempotent functions that revert changes. Append each one before making its change.
type UndoLog = list[Callable[[], object]]


def call_with_undo_log[T](set_up: Callable[[UndoLog], None], function: Callable[[], T]) -> T:
    """Call `set_up` with an empty log, return `function()`, and revert the logged changes.

    This is not a context manager, because KeyboardInterrupt can skip one's `__exit__`.
    """
    undo_log: UndoLog = []
    try:
        set_up(undo_log)
        return function()
    finally:
        try:
            undo_changes(undo_log)
        except KeyboardInterrupt:
            undo_changes(undo_log)
            raise


def undo_changes(undo_log: UndoLog) -> None:
    """Call and remove the entries of `undo_log`, last first."""
    while undo_log:
        undo_log[-1]()
        undo_log.pop()


def override_attribute(undo_log: UndoLog, owner: Any, name: str, value: Any) -> None:
    """Set the attribute `name` of `owner` to `value`, and append the inverse to `undo_log`."""
    undo_log.append(partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)
