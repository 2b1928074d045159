"""Surprisal of a word's class, such as its part of speech, over the words of a lexicon.

A word's mass is the probability of its tokens, minus that of the nearest words that extend them.
All the probability that reaches a node of the token trie is therefore assigned to the last word on
its path, until expanding the node reassigns some of it to the words below.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from helpers.cache import Cache, hash_json
from helpers.errors import Parameter, UserError
from helpers.lm.chunks import ChunkedTask, map_cached_chunks, split_into_chunks
from helpers.lm.fast import TrieRunner, with_inference_state
from helpers.lm.model import LanguageModel
from helpers.progress import ProgressCallback

CLASS_SURPRISAL_TASK = ChunkedTask(
    Cache("classes", __name__), "Scoring classes", "class surprisal of"
)
CONTEXTS_PER_CHUNK = 200  # cached together
NODES_PER_BATCH = 1024
MAX_LOGIT_COUNT = 2**19  # in memory at once, unless that is too few rows to amortise the weights


@with_inference_state
def compute_class_surprisal(
    lm: LanguageModel,
    lexicon: Mapping[str, str],
    contexts: Iterable[str],
    classes: Iterable[str],
    tolerance: float = 0.01,
    cache: bool = True,
) -> pd.DataFrame:
    """Compute -log2 of each class's fraction of the lexicon's mass after its context.

    Args:
        lm: The model.
        lexicon: Maps each word, in an unspaced script, to its class.
        contexts: The text before each word.
        classes: The class to score after each context.
        tolerance: The maximum error in bits from pruning improbable subtrees. 0 is exact.
        cache: Whether to read and write the disk cache.

    Returns:
        A row for each context: class_surprisal, and bound, the maximum error from pruning. Both
        are NaN for a class that has no word.
    """
    if not 0 <= tolerance <= 1:
        raise UserError(f"tolerance must be from 0 to 1 bit, not {tolerance!r}.")
    pairs = list(zip(contexts, classes, strict=True))
    row_by_pair = {pair: row for row, pair in enumerate(dict.fromkeys(pairs))}
    compute = partial(_score_chunk, lm, _TokenTrie(lm, lexicon), tolerance)
    cache_key = [hash_json(dict(lexicon)), tolerance]
    chunks = split_into_chunks(list(row_by_pair), CONTEXTS_PER_CHUNK)
    tables = map_cached_chunks(lm, CLASS_SURPRISAL_TASK, compute, chunks, cache_key, cache)
    return pd.concat(tables).iloc[[row_by_pair[pair] for pair in pairs]].reset_index(drop=True)


class _TokenTrie:
    """The lexicon's token sequences. Node 0 is the root, and a node's children are consecutive."""

    def __init__(self, lm: LanguageModel, lexicon: Mapping[str, str]) -> None:
        encoded = zip(
            lm.vocabulary.encode_continuations(list(lexicon)), lexicon.values(), strict=True
        )
        words = [
            (tuple(ids), c) for ids, c in encoded if ids and lm.vocabulary.unknown_id not in ids
        ]
        if not words:
            raise UserError(f"{lm.name} has tokens for no word of the lexicon.")
        unique_prefixes = {ids[:length] for ids, _ in words for length in range(len(ids) + 1)}
        prefixes = sorted(unique_prefixes, key=lambda ids: (len(ids), ids))
        node_by_prefix = {ids: node for node, ids in enumerate(prefixes)}
        self.tokens = np.array([0, *(ids[-1] for ids in prefixes[1:])])
        self.parents = np.array([node_by_prefix[ids[:-1]] for ids in prefixes])
        self.first_child = 1 + np.searchsorted(self.parents[1:], np.arange(len(prefixes) + 1))
        depths = np.array([len(ids) for ids in prefixes])
        self.levels = [np.flatnonzero(depths == depth) for depth in range(1, depths[-1] + 1)]
        self.paths = np.full((len(prefixes), depths[-1]), -1)
        for column, level in enumerate(self.levels):
            self.paths[level] = self.paths[self.parents[level]]
            self.paths[level, column] = level
        self.word_nodes = np.array([node_by_prefix[ids] for ids, _ in words])
        self.word_classes = np.array([word_class for _, word_class in words])
        self.get_fractions = cache(self._compute_fractions)

    def _compute_fractions(self, word_class: str) -> np.ndarray:
        """Return the fraction of each node's mass that is assigned to words, shape (3, nodes, 2).

        The first axis holds the fraction, and its minimum and maximum change in the node's subtree.
        The last axis is for the words of `word_class`, and for the whole lexicon.
        """
        node_count = len(self.tokens)
        word_counts = np.bincount(self.word_nodes, minlength=node_count)
        is_in_class = self.word_classes == word_class
        class_counts = np.bincount(self.word_nodes, is_in_class, minlength=node_count)
        fraction = np.stack([class_counts / np.maximum(word_counts, 1), word_counts > 0], axis=1)
        for level in self.levels:
            inherited = fraction[self.parents[level]]
            fraction[level] = np.where(word_counts[level, None], fraction[level], inherited)
        low, high = fraction.copy(), fraction.copy()
        for level in reversed(self.levels):
            np.minimum.at(low, self.parents[level], low[level])
            np.maximum.at(high, self.parents[level], high[level])
        return np.stack([fraction, low - fraction, high - fraction])

    def get_children(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all children of `nodes`, and the index in `nodes` of each child's parent."""
        child_counts = self.first_child[nodes + 1] - self.first_child[nodes]
        parent_indices = np.repeat(np.arange(len(nodes)), child_counts)
        offsets = self.first_child[nodes] + child_counts - child_counts.cumsum()
        return offsets[parent_indices] + np.arange(len(parent_indices)), parent_indices


@torch.inference_mode()
def _score_chunk(
    lm: LanguageModel,
    trie: _TokenTrie,
    tolerance: float,
    pairs: list[tuple[str, str]],
    report_progress: ProgressCallback,
) -> pd.DataFrame:
    start_ids = [] if lm.vocabulary.start_id is None else [lm.vocabulary.start_id]
    max_length = lm.window - len(trie.levels) + 1 - len(start_ids)
    if max_length < 1:
        raise UserError(
            f"The longest word in lexicon has {len(trie.levels)} tokens, and does not fit "
            f"window={lm.window}."
        )
    encoded = lm.vocabulary.encode([context for context, _ in pairs])
    contexts = [np.array([*start_ids, *rows[-max_length:, 0]], dtype=np.int64) for rows in encoded]
    runner = TrieRunner(lm, trie.paths, trie.tokens, max(map(len, contexts)))
    values = np.full((len(pairs), 2), np.nan)
    for row, (context, (_, word_class)) in enumerate(zip(contexts, pairs, strict=True)):
        if len(context) and (fractions := trie.get_fractions(word_class))[0, :, 0].any():
            values[row] = _search_trie(lm, trie, runner, context, fractions, tolerance)
        report_progress(1 / len(pairs))
    return pd.DataFrame(values, columns=["class_surprisal", "bound"])


def _search_trie(
    lm: LanguageModel,
    trie: _TokenTrie,
    runner: TrieRunner,
    context: np.ndarray,
    fractions: np.ndarray,
    tolerance: float,
) -> tuple[float, float]:
    """Expand the nodes with the largest possible error until the bound is within `tolerance`.

    Returns:
        The class's surprisal and the bound on its error, in bits.
    """
    fraction, min_change, max_change = fractions
    node_probs, mass = np.ones(len(fraction)), np.zeros(2)  # mass of the class, and of the lexicon
    to_expand, frontier = np.zeros(1, dtype=int), np.zeros(0, dtype=int)
    while True:
        frontier_parts = [frontier]
        for start in range(0, len(to_expand), NODES_PER_BATCH):
            nodes = to_expand[start : start + NODES_PER_BATCH]
            hidden = runner.run_nodes(nodes) if nodes[0] else runner.prefill_context(context)
            children, parent_indices = trie.get_children(nodes)
            parents = nodes[parent_indices]
            token_probs = _compute_token_probs(lm, hidden, parent_indices, trie.tokens[children])
            node_probs[children] = node_probs[parents] * token_probs
            mass += node_probs[children] @ (fraction[children] - fraction[parents])
            frontier_parts.append(children[(max_change[children] > min_change[children]).any(1)])
        frontier = np.concatenate(frontier_parts)
        if np.isnan(mass).any():
            raise UserError(
                f"{lm.description} returned NaN logits. Try ", Parameter("dtype", "float32"), "."
            )
        low, high = (
            mass + node_probs[frontier] @ change[frontier] for change in (min_change, max_change)
        )
        if (low > 0).all():
            value = math.log2(mass[1] / mass[0])
            bound = max(math.log2(high[1] / low[0]) - value, value - math.log2(low[1] / high[0]))
            if bound <= tolerance or not len(frontier):
                return max(value, 0), bound
        elif not len(frontier):
            return math.inf, 0
        change_range = max_change[frontier] - min_change[frontier]
        errors = node_probs[frontier] * (change_range @ (1 / high)) / math.log(2)
        order = np.argsort(errors)
        # 30% of the tolerance is reserved for the children of the nodes that are expanded next.
        skip_count = min(np.searchsorted(errors[order].cumsum(), 0.7 * tolerance), len(order) - 1)
        frontier, to_expand = frontier[order[:skip_count]], np.sort(frontier[order[skip_count:]])


def _compute_token_probs(
    lm: LanguageModel, hidden: Tensor, rows: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    """Return the probability of each `tokens[i]` given `hidden[rows[i]]`. `rows` is sorted."""
    block_size, log_probs = max(MAX_LOGIT_COUNT // lm.vocabulary.size, 128), []
    for start in range(0, len(hidden), block_size):
        (logits,) = lm.iter_logits(hidden[start : start + block_size], lm.vocabulary.size)
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        block = slice(*np.searchsorted(rows, [start, start + block_size]))
        torch.log_softmax(logits, 1, out=logits)
        log_probs.append(logits[rows[block] - start, tokens[block]])
    return np.exp(torch.cat(log_probs).cpu().numpy(), dtype=float)
