"""The single scoring path: statistics of the next-token distribution at given positions.

Texts are concatenated in one array of token slots, each text after a slot for its start token.
Position `i` denotes the model's distribution after it has read slot `i`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from helpers.errors import Message, Parameter, UserError
from helpers.lm.chunks import retry_on_out_of_memory
from helpers.lm.fast import compute_prefix_states, find_unique_prefixes
from helpers.lm.model import LanguageModel
from helpers.progress import ProgressCallback

# Takes hidden states (rows, hidden_size), the next token ids (rows,) and the maximum number of
# logits in memory at once. Returns statistics of shape (rows, columns).
type Reducer = Callable[[Tensor, Tensor, int], Tensor]


@dataclass
class BatchLimits:
    """Size limits of one batch.

    Attributes:
        max_tokens: Tokens per batch, with a shared prefix counted once.
        saturation_tokens: Tokens that saturate the device. A larger batch has one length bucket.
        max_head_rows: Hidden states per call of the output layer.
        max_logit_count: Logits in memory at once. On a CPU they fit the processor's cache.
    """

    max_tokens: int
    saturation_tokens: int
    max_head_rows: int
    max_logit_count: int

    def halve_limits(self) -> bool:
        """Halve the maxima. Returns False if they are already minimal."""
        if self.max_tokens == 0 and self.max_head_rows == 1:
            return False
        self.max_tokens //= 2
        self.max_head_rows = max(self.max_head_rows // 2, 1)
        self.max_logit_count //= 2
        return True


LENGTH_BUCKET_RATIO = 1.25  # windows are bucketed by length, then sorted by their tokens
MAX_PADDED_RATIO = 4  # limit on tokens with repeated prefixes and padding, over `max_tokens`
CPU_LIMITS = BatchLimits(
    max_tokens=1024, saturation_tokens=768, max_head_rows=1024, max_logit_count=2**20
)
GPU_LIMITS = BatchLimits(
    max_tokens=16384, saturation_tokens=2048, max_head_rows=2048, max_logit_count=2**27
)


@torch.inference_mode()
def compute_position_statistics(
    lm: LanguageModel,
    slots: np.ndarray,
    start_slots: np.ndarray,
    positions: np.ndarray,
    reducer: Reducer,
    report_progress: ProgressCallback = lambda _: None,
    column_count: int = 4,
) -> np.ndarray:
    """Reduce the next-token distribution at each position to a row of statistics.

    Args:
        lm: The model.
        slots: The token ids of the concatenated texts, shape (slots,).
        start_slots: The index of each text's start slot, shape (texts,).
        positions: Sorted slot indices, shape (positions,).
        reducer: Computes the statistics from hidden states.
        report_progress: Called with each further fraction of the work that is complete.
        column_count: The number of statistics that `reducer` returns.

    Returns:
        Shape (positions, column_count). A start slot's row is NaN if `lm` has no start token.
    """
    statistics = np.full((len(positions), column_count), np.nan)
    text_starts = start_slots[np.searchsorted(start_slots, positions, side="right") - 1]
    scorable = np.flatnonzero((positions > text_starts) | (lm.vocabulary.start_id is not None))
    if len(scorable):
        windows = _RollingWindows(lm, slots, positions[scorable], text_starts[scorable])
        rows, values = _run_windows(lm, windows, reducer, report_progress)
        if np.isnan(values).any():
            raise UserError(
                f"{lm.description} returned NaN logits. Try ", Parameter("dtype", "float32"), "."
            )
        statistics[scorable[rows]] = values
    return statistics


def compute_suffix_statistics(
    lm: LanguageModel,
    token_lists: list[list[int]],
    suffix_lengths: list[int],
    reducer: Reducer,
    report_progress: ProgressCallback = lambda _: None,
    column_count: int = 4,
) -> np.ndarray:
    """Reduce the distributions that predict the last tokens of each text.

    Args:
        lm: The model.
        token_lists: The token ids of each text, beginning with a start slot.
        suffix_lengths: For each text, the number of final tokens to predict.
        reducer: Computes the statistics from hidden states.
        report_progress: Called with each further fraction of the work that is complete.
        column_count: The number of statistics that `reducer` returns.

    Returns:
        Shape (sum(suffix_lengths), column_count).
    """
    ends = np.cumsum([len(tokens) for tokens in token_lists])
    positions = np.concatenate(
        [np.arange(end - length, end) - 1 for end, length in zip(ends, suffix_lengths, strict=True)]
    )
    slots, start_slots = np.concatenate(token_lists), np.append(0, ends[:-1])
    return compute_position_statistics(
        lm, slots, start_slots, positions, reducer, report_progress, column_count
    )


class _RollingWindows:
    """The token windows to run, each truncated after the last position that it scores.

    The stride is half the window size. A position is scored in the first window that contains it,
    so its value does not depend on the other positions.

    Args:
        lm: The model.
        slots: The token ids of the concatenated texts.
        positions: Sorted slot indices to score. Each is one row of the result.
        text_starts: For each position, the start slot of its text.
    """

    def __init__(
        self, lm: LanguageModel, slots: np.ndarray, positions: np.ndarray, text_starts: np.ndarray
    ) -> None:
        self.start_token = lm.vocabulary.start_id
        prefix_length = int(self.start_token is not None)
        max_text_length = lm.window - prefix_length
        stride = lm.window // 2
        window_indices = np.maximum(-((max_text_length - (positions - text_starts)) // stride), 0)
        starts = text_starts + window_indices * stride + 1 - prefix_length
        self.slots = slots
        self.columns = positions - starts
        self.targets = slots[np.minimum(positions + 1, len(slots) - 1)]
        starts, first_rows, row_counts = np.unique(starts, return_index=True, return_counts=True)
        lengths = self.columns[first_rows + row_counts - 1] + 1
        order, covering = _find_covering_windows(slots, starts + prefix_length, starts + lengths)
        row_windows = np.repeat(covering, row_counts)
        self.rows = np.argsort(row_windows, kind="stable")
        unique_windows, self.first_rows, self.row_counts = np.unique(
            row_windows[self.rows], return_index=True, return_counts=True
        )
        self.starts, self.lengths = starts[unique_windows], lengths[unique_windows]
        self.sort_ranks = np.argsort(order)[unique_windows]

    def get_token_ids(self, indices: np.ndarray) -> np.ndarray:
        """Return the right-padded ids of the windows `indices`, shape (windows, max_length)."""
        max_length = self.lengths[indices].max()
        # Right padding needs no mask in a causal model, so it repeats the last token.
        columns = np.minimum(np.arange(max_length), self.lengths[indices, None] - 1)
        ids = self.slots[self.starts[indices, None] + columns]
        if self.start_token is not None:
            ids[:, 0] = self.start_token
        return ids

    def build_batch(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the windows' token ids, their result rows, and those rows' flat positions."""
        ids, row_counts = self.get_token_ids(indices), self.row_counts[indices]
        rows = np.repeat(self.first_rows[indices] + row_counts - row_counts.cumsum(), row_counts)
        rows = self.rows[rows + np.arange(len(rows))]
        window_offsets = np.repeat(np.arange(len(indices)) * ids.shape[1], row_counts)
        return ids, rows, window_offsets + self.columns[rows]


def _find_covering_windows(
    slots: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """Return the windows' order by token bytes, and for each window the index of the window that
    covers it: itself, or a longer one of which it is a prefix."""
    keys = [slots[start:stop].tobytes() for start, stop in zip(starts, stops, strict=True)]
    order, covering = sorted(range(len(keys)), key=keys.__getitem__), np.arange(len(keys))
    for longer, shorter in pairwise(reversed(order)):
        if keys[longer].startswith(keys[shorter]):
            covering[shorter] = covering[longer]
    return order, covering


def _run_windows(
    lm: LanguageModel, windows: _RollingWindows, reducer: Reducer, report_progress: ProgressCallback
) -> tuple[np.ndarray, np.ndarray]:
    """Return the result rows in the order computed, and their statistics."""
    limits = replace(GPU_LIMITS if lm.device.type == "cuda" else CPU_LIMITS)
    buckets = (np.log(windows.lengths) / np.log(LENGTH_BUCKET_RATIO)).astype(int)
    pending = np.lexsort([windows.sort_ranks, -buckets])
    token_count = windows.lengths.sum()
    hint = Message(
        f"on {lm.device}, with texts of up to {windows.lengths.max():,} tokens. "
        "Load the model with a smaller ",
        Parameter("window"),
        ", or on another ",
        Parameter("device"),
        ".",
    )

    def run_next_batch() -> tuple[np.ndarray, np.ndarray, Tensor]:
        candidates = pending[: limits.max_tokens + 1]
        indices = pending[: _choose_batch_size(windows, candidates, buckets[candidates], limits)]
        indices = indices[np.argsort(windows.sort_ranks[indices])]
        ids, rows, flat_positions = windows.build_batch(indices)
        inputs = (ids, windows.lengths[indices], flat_positions, windows.targets[rows])
        return indices, rows, _run_batch(lm, inputs, reducer, limits)

    result_rows, values = [], []
    while len(pending):
        indices, rows, batch_values = retry_on_out_of_memory(
            run_next_batch, limits.halve_limits, hint
        )
        result_rows.append(rows)
        values.append(batch_values)
        pending = pending[len(indices) :]
        report_progress(windows.lengths[indices].sum() / token_count)
    return np.concatenate(result_rows), torch.cat(values).cpu().numpy()


def _choose_batch_size(
    windows: _RollingWindows, candidates: np.ndarray, buckets: np.ndarray, limits: BatchLimits
) -> int:
    """Return how many of the windows `candidates`, longest bucket first, fit within `limits`."""
    lengths = windows.lengths[candidates]
    padded_sizes = np.maximum.accumulate(lengths) * np.arange(1, len(lengths) + 1)
    is_efficient = (buckets == buckets[0]) | (padded_sizes <= limits.saturation_tokens)
    is_allowed = (padded_sizes <= MAX_PADDED_RATIO * limits.max_tokens) & is_efficient
    batch_size = max(int(np.count_nonzero(is_allowed)), 1)
    ids = windows.get_token_ids(candidates[:batch_size])
    prefix_positions, _ = find_unique_prefixes(ids, lengths[:batch_size])
    if len(prefix_positions) > limits.max_tokens:
        # The index of the row that contains the first token over the limit.
        batch_size = prefix_positions[limits.max_tokens] // ids.shape[1]
    return max(int(batch_size), 1)


def _run_batch(
    lm: LanguageModel, inputs: tuple[np.ndarray, ...], reducer: Reducer, limits: BatchLimits
) -> Tensor:
    """Return a batch's statistics, computed once for each unique pair of prefix and target."""
    ids, lengths, flat_positions, targets = inputs
    prefix_positions, prefix_indices = find_unique_prefixes(ids, lengths)
    vocabulary_size = lm.vocabulary.size
    pair_codes = prefix_indices[flat_positions] * vocabulary_size + targets
    unique_codes, inverse = np.unique(pair_codes, return_inverse=True)
    hidden = compute_prefix_states(
        lm, ids, prefix_positions, prefix_indices, unique_codes // vocabulary_size
    )
    unique_targets, inverse_index = lm.to_device(unique_codes % vocabulary_size, inverse)
    block_count = -(-len(hidden) // limits.max_head_rows)
    blocks = zip(
        hidden.tensor_split(block_count), unique_targets.tensor_split(block_count), strict=True
    )
    return torch.cat([reducer(*block, limits.max_logit_count) for block in blocks])[inverse_index]
