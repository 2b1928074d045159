"""Progress bars with one shared style."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from tqdm import tqdm

type ProgressCallback = Callable[
    [float], object
]  # called with each newly completed fraction of the work

# A notebook stores every refresh of a bar as an output, so bars start late and refresh rarely.
TQDM_OPTIONS: dict[str, Any] = {"delay": 3, "mininterval": 2, "leave": False}
_display_lock = Lock()


@contextmanager
def open_progress_bar(label: str, total: int) -> Iterator[tqdm]:
    """Yield a bar titled `label` for `total` units of work. A nested bar is disabled."""
    bar_format = label + ": {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    is_outermost = _display_lock.acquire(blocking=False)
    try:
        # tqdm warns if rounding makes a sum of fractions exceed the total.
        padded_total = total * 1.0001 + 0.001
        options = TQDM_OPTIONS if is_outermost else {"disable": True}
        with tqdm(total=padded_total, bar_format=bar_format, **options) as bar:
            yield bar
    finally:
        if is_outermost:
            _display_lock.release()
