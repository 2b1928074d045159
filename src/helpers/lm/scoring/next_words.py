"""The most probable whole words after a context, by best-first search over their tokens.

A word is never more probable than a prefix of its tokens, so the search stops once no incomplete
word can enter the top k. The probabilities that are returned come from the main scoring path.
"""

import heapq
import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
import regex
import torch
from torch import Tensor

from helpers.errors import UserError, validate_integer
from helpers.lm.checks import check_text, to_text_iterable
from helpers.lm.fast import with_inference_state
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.offsets import ScoringOptions, score_offsets
from helpers.lm.scoring.predict import compute_suffix_statistics
from helpers.text import LETTER, get_separator, is_mostly_unspaced, normalise_text

MAX_K = 1000
MAX_TOKENS_PER_WORD = 16
CONTEXTS_PER_BATCH = 256
_WORD_PATTERN = regex.compile(rf"{LETTER}+(?:'{LETTER}+)?")
# A prefix may end in an incomplete UTF-8 sequence, which decodes to U+FFFD.
_WORD_PREFIX_PATTERN = regex.compile(rf"(?:{LETTER}+'?)?{LETTER}*\ufffd*")

type TokenPath = tuple[int, ...]  # the token ids of a word's prefix
type SearchNode = tuple[float, TokenPath, str]  # a prefix's cost in nats, token ids and text


@with_inference_state
def next_words(lm: LanguageModel, contexts: str | Iterable[str], k: int = 10) -> pd.DataFrame:
    """Find the most probable next words after each context.

    Args:
        lm: The result of `load_model`. Its tokens must mark spaces.
        contexts: Strings in a script that is written with spaces.
        k: Words per context, at most 1,000.

    Returns:
        A row for each word: context_id, rank, word and probability. The probability is
        2 ** -surprisal, with the word's surprisal from `score_spans`.
    """
    if (k := validate_integer("k", k, 1)) > MAX_K:
        raise UserError(f"k may be at most {MAX_K:,}, not {k:,}.")
    if not lm.vocabulary.space_initial_mask.any():
        raise UserError(f"The tokens of {lm.name} do not mark where a word begins.")
    prompts = []
    for index, context in enumerate(to_text_iterable(contexts, "contexts")):
        check_text(context, f"Context {index}")
        context = normalise_text(context)
        if is_mostly_unspaced(context[-10:]):
            raise UserError(f"Context {index} is in a script that does not mark word boundaries.")
        if not context and lm.vocabulary.start_id is None:
            raise UserError(f"Context {index} is empty, and {lm.name} has no start token.")
        prompts.append(context + get_separator(context, "a"))

    pairs = []
    for start in range(0, len(prompts), CONTEXTS_PER_BATCH):
        batch = prompts[start : start + CONTEXTS_PER_BATCH]
        top_words = _find_top_words(lm, batch, k, branching_factor=4 * k + 32)
        pairs += [(start + i, word) for i, words in enumerate(top_words) for word in words]
    table = pd.DataFrame(pairs, columns=["context_id", "word"])
    spans = [(row, len(prompts[i]), len(prompts[i] + word)) for row, (i, word) in enumerate(pairs)]
    scores = score_offsets(
        lm,
        [prompts[i] + word for i, word in pairs],
        np.array(spans, dtype=np.int64).reshape(-1, 3),
        ScoringOptions(unit="nats", cache=False),
    )
    table["probability"] = np.exp(-scores["surprisal"])
    table = table.sort_values(["context_id", "probability"], ascending=[True, False])
    table.insert(1, "rank", table.groupby("context_id").cumcount() + 1)
    return table.reset_index(drop=True)


class _WordSearch:
    """The search state for one prompt: a heap of word prefixes, and the best `k` complete words."""

    def __init__(self, lm: LanguageModel, prompt: str, k: int) -> None:
        self.lm, self.prompt, self.k = lm, prompt, k
        self.context_ids = next(lm.vocabulary.encode([prompt.rstrip()]))[:, 0].tolist()
        self.frontier: list[SearchNode] = [(0.0, (), "")]
        self.best_words: list[tuple[float, str]] = []
        self.min_pruned_cost = math.inf  # a lower bound for tokens beyond the branching factor

    def get_cost_bound(self) -> float:
        """Return the cost that a word must be below to enter the top k."""
        return self.best_words[-1][0] if len(self.best_words) == self.k else math.inf

    def pop_nodes(self) -> list[SearchNode]:
        """Remove and return the next nodes to expand. The list is empty when the search is done."""
        nodes: list[SearchNode] = []
        cost_bound = self.get_cost_bound()
        while self.frontier and self.frontier[0][0] < cost_bound and len(nodes) < self.k + 2:
            cost, path, word = heapq.heappop(self.frontier)
            if not _WORD_PATTERN.fullmatch(word) or self._is_canonical_tokenization(path, word):
                nodes.append((cost, path, word))
        return nodes

    def _is_canonical_tokenization(self, path: TokenPath, word: str) -> bool:
        """Return whether the tokenizer encodes `word` as `path`, the only path that is scored."""
        tail = self.prompt[-40:]
        without_word, with_word = self.lm.vocabulary.encode([tail.rstrip(), tail + word])
        return tuple(with_word[len(without_word) :, 0]) == path

    def expand_node(self, cost: float, path: TokenPath, word: str, statistics: np.ndarray) -> None:
        """Record `word` and push its children. `statistics` is a row of `_compute_top_tokens`."""
        word_end_cost, space_cost = statistics[:2]
        tokens, token_costs = statistics[2:].reshape(2, -1)
        vocabulary, tokens = self.lm.vocabulary, tokens.astype(int)
        # "didn" is not a word: a space is improbable after it, and an apostrophe most probable.
        top_token = self.lm.tokenizer.decode(tokens[0])
        is_incomplete = "'" not in word and space_cost > math.log(100) and top_token.startswith("'")
        if _WORD_PATTERN.fullmatch(word) and not is_incomplete:
            self.best_words = sorted([*self.best_words, (cost + word_end_cost, word)])[: self.k]
        if len(path) == MAX_TOKENS_PER_WORD:
            return
        if len(tokens) < vocabulary.size:
            self.min_pruned_cost = min(self.min_pruned_cost, cost + token_costs[-1])
        for token, token_cost in zip(tokens.tolist(), token_costs, strict=True):
            if cost + token_cost >= self.get_cost_bound():
                break
            if path and vocabulary.word_boundary_mask[token] and not is_incomplete:
                continue
            if (
                not path
                and self.prompt
                and vocabulary.space_initial_mask[token] != self.prompt.endswith(" ")
            ):
                continue
            prefix = self.lm.tokenizer.decode([*path, token], clean_up_tokenization_spaces=False)
            if _WORD_PREFIX_PATTERN.fullmatch(prefix := prefix.removeprefix(" ")):
                heapq.heappush(self.frontier, (cost + token_cost, (*path, token), prefix))


def _find_top_words(
    lm: LanguageModel, prompts: list[str], k: int, branching_factor: int
) -> list[list[str]]:
    """Return the top `k` words after each prompt, expanding `branching_factor` tokens per node.

    A search that may have pruned one of its top words is repeated with a larger factor.
    """
    branching_factor = min(branching_factor, lm.vocabulary.size)
    searches = [_WordSearch(lm, prompt, k) for prompt in prompts]
    masks = np.stack([lm.vocabulary.word_boundary_mask, lm.vocabulary.space_initial_mask])
    token_masks = torch.from_numpy(masks).to(lm.device, torch.float32)
    reducer = partial(_compute_top_tokens, lm, token_masks, branching_factor)
    while nodes := [(search, node) for search in searches for node in search.pop_nodes()]:
        # The last slot is a placeholder for the token to predict.
        token_lists = [
            [lm.vocabulary.start_id or 0, *search.context_ids, *path, 0]
            for search, (_, path, _) in nodes
        ]
        rows = compute_suffix_statistics(
            lm, token_lists, [1] * len(nodes), reducer, column_count=2 + 2 * branching_factor
        )
        for (search, node), row in zip(nodes, rows, strict=True):
            search.expand_node(*node, row)
    top_words = [[word for _, word in search.best_words] for search in searches]
    if inexact := [i for i, s in enumerate(searches) if s.min_pruned_cost < s.get_cost_bound()]:
        retried = _find_top_words(lm, [prompts[i] for i in inexact], k, 4 * branching_factor)
        for index, words in zip(inexact, retried, strict=True):
            top_words[index] = words
    return top_words


def _compute_top_tokens(
    lm: LanguageModel, token_masks: Tensor, token_count: int, hidden: Tensor, _: Tensor, __: int
) -> Tensor:
    """Return shape (rows, 2 + 2 * token_count): the costs in nats of a word end and of a space,
    then the top token ids, then their costs."""
    (logits,) = lm.iter_logits(hidden, lm.vocabulary.size)
    probs = logits.to(lm.device, torch.float32).softmax(1)
    top = probs.topk(token_count)
    return torch.cat([-(probs @ token_masks.T).log(), top.indices, -top.values.log()], dim=1)
