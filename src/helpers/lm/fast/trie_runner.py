"""Hidden states for many short continuations of one context, with each token computed once."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from helpers.lm.fast.beam_cache import get_tree_slot_bytes
from helpers.lm.fast.kv_cache import KeyValueCache
from helpers.lm.fast.network import Network

QUERIES_PER_ROW = 16  # continuations that share one copy of the context's keys and values


def _allocate_buffer(capacity: int, states: Tensor) -> Tensor:
    return states.new_empty(capacity, states.shape[1], states.shape[3])


def _update_buffer(first_slot: int, read_slots: Tensor, buffer: Tensor, states: Tensor) -> Tensor:
    """Write `states` from `first_slot` onwards, and return each row's `read_slots`."""
    row_count, query_count = states.shape[0], states.shape[2]
    destination = buffer[first_slot : first_slot + row_count * query_count]
    destination.unflatten(0, (row_count, -1)).copy_(states.transpose(1, 2))
    gathered = buffer.index_select(0, read_slots.to(buffer.device).flatten())
    return gathered.unflatten(0, read_slots.shape).transpose(1, 2)


class TrieRunner:
    """Runs the model on the nodes of a token trie that follows a context.

    Args:
        lm: The model.
        paths: Shape (nodes, max_depth). Each node's ancestors below the root and then the node
            itself, padded with -1.
        tokens: Shape (nodes,). Each node's token id.
        max_context_length: The token count of the longest context.
    """

    def __init__(
        self, lm: Network, paths: np.ndarray, tokens: np.ndarray, max_context_length: int
    ) -> None:
        self.lm, self.paths, self.tokens = lm, paths, tokens
        self.uses_cache = get_tree_slot_bytes(lm, max_context_length + paths.shape[1]) is not None
        self.slots = np.zeros(len(paths), dtype=np.int64)
        capacity = max_context_length + len(paths) + QUERIES_PER_ROW
        self.cache = KeyValueCache(lm, partial(_allocate_buffer, capacity))

    def prefill_context(self, context: np.ndarray) -> Tensor:
        """Reset to the token ids `context`. Returns its last state, shape (1, hidden_size)."""
        self.context, self.used_slot_count = context, len(context)
        ids = self._to_device(context[None])
        if not self.uses_cache:
            return self.lm.compute_hidden_states(ids)[:, -1]
        update = partial(_update_buffer, 0, torch.arange(len(context))[None])
        return self.cache.prefill(ids, update)[:, -1]

    def run_nodes(self, nodes: np.ndarray) -> Tensor:
        """Return the states after `nodes`, shape (nodes, hidden_size). Run ancestors first."""
        paths = self.paths[nodes]
        depths = (paths >= 0).sum(1)
        paths = paths[:, : depths.max()]
        if not self.uses_cache:
            return self._run_uncached(paths, depths)
        self.slots[nodes] = self.used_slot_count + np.arange(len(nodes))
        query_count = min(QUERIES_PER_ROW, len(nodes))
        grid = np.arange(-(-len(nodes) // query_count) * query_count).reshape(-1, query_count)
        grid = np.minimum(grid, len(nodes) - 1)  # the last node is repeated as padding
        paths, context_length = paths[grid], len(self.context)
        # A row's keys are the context and then every query's path. A query attends to its own.
        context_slots = np.broadcast_to(np.arange(context_length), (len(grid), context_length))
        path_slots = np.where(paths >= 0, self.slots[paths], 0).reshape(len(grid), -1)
        path_mask = np.eye(query_count, dtype=bool)[None, :, :, None] & (paths >= 0)[:, None]
        padding = [(0, 0), (0, 0), (context_length, 0)]
        ids, positions, mask, read_slots = self.lm.to_device(
            self.tokens[nodes[grid]],
            context_length - 1 + depths[grid],
            np.pad(path_mask.reshape(*grid.shape, -1), padding, constant_values=1),
            np.hstack([context_slots, path_slots]),
        )
        update = partial(_update_buffer, self.used_slot_count, read_slots)
        hidden = self.cache.extend(ids, positions, mask, update)
        self.used_slot_count += len(nodes)
        return hidden.flatten(0, 1)[: len(nodes)]

    def _run_uncached(self, paths: np.ndarray, depths: np.ndarray) -> Tensor:
        """Rerun the context before each path, for a model without custom attention masks."""
        ids = np.hstack([np.tile(self.context, (len(paths), 1)), self.tokens[paths]])
        last_positions = self._to_device(len(self.context) - 1 + depths)
        batch_size = max(4096 // ids.shape[1], 1)
        batches = zip(
            self._to_device(ids).split(batch_size), last_positions.split(batch_size), strict=True
        )
        return torch.cat(
            [
                self.lm.compute_hidden_states(batch)[range(len(last)), last.cpu()]
                for batch, last in batches
            ]
        )

    def _to_device(self, array: np.ndarray) -> Tensor:
        return self.lm.to_device(array)[0]
