"""Key-value caches for generation: a batch of prompts, each with one or more beams."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from helpers.lm.fast import hooks
from helpers.lm.fast.attention import use_single_query_attention
from helpers.lm.fast.kv_cache import KeyValueCache
from helpers.lm.fast.network import Network

type Prompts = Sequence[Sequence[int]]
PREFILL_BATCH_TOKENS = {"cpu": 512, "cuda": 16384}  # prompt tokens per forward pass


def _allocate_buffer(row_count: int, capacity: int, states: Tensor) -> Tensor:
    return states.new_zeros(row_count, states.shape[1], capacity, states.shape[3])


def _write_prompts(rows: slice, buffer: Tensor, states: Tensor) -> Tensor:
    buffer[rows, :, : states.shape[2]] = states
    return states


def _write_step(slots: Tensor, used_slot_count: int, buffer: Tensor, states: Tensor) -> Tensor:
    buffer = buffer[: len(slots)]
    buffer.scatter_(2, slots.to(states.device)[:, None, :, None].expand_as(states), states)
    return buffer[:, :, :used_slot_count]


class BeamTreeCache:
    """A key-value cache in which the beams of a prompt share their common prefix.

    Each prompt has one row of slots, and its beams are that row's queries. An attention mask
    selects each beam's ancestors, so reordering beams copies no keys, and a slot that no beam
    attends to is reused. On a GPU every step has the same shape and replays one CUDA graph.

    Args:
        lm: The model.
        prompts: The token ids of each prompt.
        beam_count: Beams per prompt.
        step_count: The maximum number of tokens that each beam adds.
    """

    def __init__(self, lm: Network, prompts: Prompts, beam_count: int, step_count: int) -> None:
        self.lm, self.prompts = lm, prompts
        self.beam_count, self.row_count = beam_count, len(prompts)
        self.used_slot_count = max(map(len, prompts))
        # GPU kernels are fastest on multiples of 16.
        self.capacity = -(-(self.used_slot_count + beam_count * step_count) // 16) * 16
        self.cache = KeyValueCache(lm, partial(_allocate_buffer, self.row_count, self.capacity))
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=lm.device)
        self.positions = lengths[:, None].repeat(1, beam_count)
        self.mask = torch.arange(self.capacity, device=lm.device) < self.positions[..., None]
        self.uses_cuda_graph = lm.device.type == "cuda" and _supports_cuda_graph(lm)
        self.graph: torch.cuda.CUDAGraph | None = None

    def prefill_prompts(self) -> Tensor:
        """Return the hidden state after each prompt, shape (prompts, 1, hidden_size)."""
        batch_tokens = PREFILL_BATCH_TOKENS.get(self.lm.device.type, 2048)
        last_states, batch_size = [], max(batch_tokens // self.used_slot_count, 1)
        for start in range(0, self.row_count, batch_size):
            rows = slice(start, start + batch_size)
            ids = pad_sequence([torch.tensor(p) for p in self.prompts[rows]], batch_first=True)
            hidden = self.cache.prefill(ids.to(self.lm.device), partial(_write_prompts, rows))
            last_states.append(hidden[range(len(ids)), [len(p) - 1 for p in self.prompts[rows]]])
        return torch.cat(last_states)[:, None]

    def append_tokens(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Extend the beams indexed by `parents` with `tokens`, both of shape (rows, beams).

        Returns:
            The new beams' hidden states, shape (rows, beams, hidden_size).
        """
        if not self.uses_cuda_graph:
            return self._run_step(tokens, parents)
        if self.graph is None:
            self._graph_inputs = tokens.clone(), parents.clone()
            hidden = self._run_step(*self._graph_inputs)  # a real step, and the kernels' warm-up
            self.graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.Stream(self.lm.device)  # the default stream is on the first GPU
            with torch.cuda.device(self.lm.device), torch.cuda.graph(self.graph, stream=stream):
                self._graph_output = self._run_step(*self._graph_inputs)
            return hidden
        self._graph_inputs[0].copy_(tokens)
        self._graph_inputs[1].copy_(parents)
        self.graph.replay()
        return self._graph_output

    def _run_step(self, tokens: Tensor, parents: Tensor) -> Tensor:
        mask = self.mask[: self.row_count]
        if self.beam_count > 1:
            mask.copy_(mask.gather(1, parents[..., None].expand_as(mask)))
            slots = mask.any(1).to(torch.uint8).argsort(stable=True)[:, : self.beam_count]
        else:
            slots = self.positions.clone()
        mask.scatter_(2, slots[..., None], True)
        if self.uses_cuda_graph:
            self.used_slot_count = self.capacity
        else:
            self.used_slot_count = max(self.used_slot_count, int(slots.max()) + 1)
        write_step = partial(_write_step, slots, self.used_slot_count)
        with use_single_query_attention(self.lm.model):
            hidden = self.cache.extend(
                tokens, self.positions, mask[..., : self.used_slot_count], write_step
            )
        self.positions += 1
        return hidden

    def drop_finished_rows(self, is_active: Tensor) -> Tensor | None:
        """Remove the rows where `is_active`, shape (rows,), is false.

        Returns:
            The previous index of each remaining row, or None if the shape must stay fixed.
        """
        if self.uses_cuda_graph:
            return None
        # The last active rows move into the freed indices, so that no other row is copied.
        self.row_count = int(is_active.sum())
        order = torch.arange(self.row_count, device=is_active.device)
        freed_rows = order[~is_active[: self.row_count]]
        order[freed_rows] = is_active[self.row_count :].nonzero()[:, 0] + self.row_count
        used_slots = slice(self.used_slot_count)
        for buffer in self.cache.get_buffers():
            targets, sources = freed_rows.to(buffer.device), order[freed_rows].to(buffer.device)
            buffer[targets, :, used_slots] = buffer[sources, :, used_slots]
        self.mask, self.positions = self.mask[order], self.positions[order]
        return order


def _supports_cuda_graph(lm: Network) -> bool:
    """A graph runs on one GPU, and cannot wait for the host to route experts or rescale RoPE."""
    config = lm.model.config.to_json_string(use_diff=False)
    has_control_flow = any(key in config for key in ("_experts", '"dynamic"', '"longrope"'))
    return not has_control_flow and len({weight.device for weight in lm.model.parameters()}) == 1


class FallbackCache:
    """The tree cache's interface for models that cannot use one.

    It uses the model's own cache, if it has one. All `prompts` must have the same length.
    """

    def __init__(self, lm: Network, prompts: Prompts, beam_count: int, step_count: int) -> None:
        self.lm, self.ids = lm, torch.tensor(prompts, device=lm.device)
        self.caches: dict[str, Cache] = {}
        self.beam_count = 1

    def prefill_prompts(self) -> Tensor:
        """Return the hidden state after each prompt, shape (prompts, 1, hidden_size)."""
        return self._run_model(self.ids)

    def append_tokens(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Extend the beams `parents` with `tokens`, and return the new beams' hidden states."""
        if tokens.shape[1] > 1:
            offsets = torch.arange(len(tokens), device=tokens.device)[:, None] * self.beam_count
            rows = (offsets + parents).flatten()
            self.ids, self.beam_count = self.ids[rows], tokens.shape[1]
            for cache in self.caches.values():
                cache.reorder_cache(rows)
        self.ids = torch.cat([self.ids, tokens.reshape(-1, 1)], dim=1)
        return self._run_model(self.ids[:, -1:] if self.caches else self.ids)

    def drop_finished_rows(self, is_active: Tensor) -> None:
        """Return None whatever `is_active` is: this cache retains every row."""
        return

    def _run_model(self, ids: Tensor) -> Tensor:
        last_states = []

        def capture_last_state(_: object, args: tuple[Tensor, ...]) -> Tensor:
            last_states.append(args[0][:, -1])
            return args[0][:1, -1:]

        with hooks.register_pre_hook(self.lm.head, capture_last_state):
            output = self.lm.model(input_ids=ids, use_cache=True, **self.caches)
        self.caches = {name: value for name, value in output.items() if isinstance(value, Cache)}
        return last_states[0].unflatten(0, (-1, self.beam_count))


def get_tree_slot_bytes(lm: Network, token_count: int) -> int | None:
    """Return the bytes per tree-cache slot, or None if `lm` cannot use one for `token_count`."""
    if lm.has_user_hooks:
        return None  # a user's hook expects one batch row per text
    if not getattr(lm.model, "_supports_attention_backend", False):
        return None  # its attention depends on more than the mask
    for layer in DynamicCache(config=lm.model.config).layers:
        is_sliding = type(layer) is DynamicSlidingWindowLayer
        if not (layer.sliding_window >= token_count if is_sliding else type(layer) is DynamicLayer):
            return None
    return lm.run_probe(_probe_slot_bytes)


def _probe_slot_bytes(lm: Network) -> int | None:
    try:
        return _validate_tree_cache(lm)
    except (TypeError, ValueError, AttributeError, IndexError, RuntimeError):
        return None


def _validate_tree_cache(lm: Network) -> int | None:
    """Return the bytes per slot if two small trees match uncached forward passes, else None."""

    def to_tensor(values: list[list[int]]) -> Tensor:
        return torch.tensor(values, device=lm.device)

    two_beams = BeamTreeCache(lm, [[1, 2]], beam_count=2, step_count=2)
    one_beam = BeamTreeCache(lm, [[1, 2, 4]], beam_count=1, step_count=1)
    two_beams.prefill_prompts()
    two_beams.append_tokens(to_tensor([[3, 4]]), to_tensor([[0, 0]]))
    one_beam.prefill_prompts()
    actual = [
        two_beams.append_tokens(to_tensor([[5, 6]]), to_tensor([[1, 1]]))[0],
        one_beam.append_tokens(to_tensor([[7]]), to_tensor([[0]]))[0],
    ]
    expected = lm.compute_hidden_states(to_tensor([[1, 2, 4, last] for last in (5, 6, 7)]))[
        :, -1
    ].float()
    tolerance = 0.002 if lm.model.dtype.itemsize >= 4 else 0.25
    if not (torch.cat(actual) - expected).norm() <= tolerance * (expected[0] - expected[1]).norm():
        return None
    return sum(buffer.nbytes for buffer in two_beams.cache.get_buffers()) // two_beams.capacity
