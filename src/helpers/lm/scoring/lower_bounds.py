"""Lower bounds on the surprisal of many words in one frame, from their first two tokens.

A word's later tokens and its closing boundary term can only add to its surprisal.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from helpers.lm.model import LanguageModel
from helpers.lm.scoring.predict import Reducer, compute_suffix_statistics
from helpers.lm.scoring.softmax import BOUNDARY, NO_BOUNDARY, build_reducer

_TOKENIZER_CONTEXT_LENGTH = 40  # characters of the frame that are tokenised with a word
_SECOND_TOKEN_COUNT = 64  # kept for each first token; any other costs at least as much as the last


class SurprisalBounds:
    """Lower bounds, in nats, for the words between `prefix` and `suffix`. Use in inference state.

    `prefix` is normalised, and ends in a space if one precedes the word.
    """

    def __init__(self, lm: LanguageModel, prefix: str, suffix: str) -> None:
        self._lm, self._tail = lm, prefix[-_TOKENIZER_CONTEXT_LENGTH:]
        # A suffix with no leading space can change a word's tokens.
        self._endings = {"", "" if suffix[:1].isspace() else suffix[:_TOKENIZER_CONTEXT_LENGTH]}
        encoded = lm.vocabulary.encode([self._tail.rstrip(), prefix.rstrip()])
        self._tail_ids, self._context_ids = (tokens[:, 0].tolist() for tokens in encoded)

        (statistics,) = self._reduce([[]], build_reducer(lm, with_entropy=False))
        unspaced_term = 0 if prefix else statistics[NO_BOUNDARY]
        terms = np.where(lm.vocabulary.space_initial_mask, statistics[BOUNDARY], unspaced_term)
        (costs,) = self._compute_top_costs([[]], lm.vocabulary.size)
        self._first_costs = {token: cost - terms[token] for token, cost in costs.items()}
        self._second_costs: dict[int, dict[int, float]] = {}

    def find_feasible(self, words: list[str], max_surprisal: float) -> np.ndarray:
        """Return a mask of the normalised `words` whose bound is at most `max_surprisal`."""
        masks = [self._find_feasible(words, ending, max_surprisal) for ending in self._endings]
        return np.any(masks, axis=0)

    def _find_feasible(self, words: list[str], ending: str, max_surprisal: float) -> np.ndarray:
        paths = self._encode_words(words, ending)
        bounds = np.array([self._first_costs[path[0]] if path else 0 for path in paths])
        indices = [i for i, path in enumerate(paths) if path[1:] and bounds[i] <= max_surprisal]
        if first_tokens := sorted({paths[i][0] for i in indices} - self._second_costs.keys()):
            costs = self._compute_top_costs([[t] for t in first_tokens], _SECOND_TOKEN_COUNT)
            self._second_costs.update(zip(first_tokens, costs, strict=True))
        for index in indices:
            second_costs = self._second_costs[paths[index][0]]
            bounds[index] += second_costs.get(paths[index][1], max(second_costs.values()))
        return bounds <= max_surprisal

    def _encode_words(self, words: list[str], ending: str) -> list[list[int]]:
        """Return each word's token ids, or none if it changes the tokens of the prefix."""
        paths, length = [], len(self._tail_ids)
        encoded = self._lm.vocabulary.encode([self._tail + word + ending for word in words])
        for word, tokens in zip(words, encoded, strict=True):
            ids = tokens[tokens[:, 1] < len(self._tail + word), 0].tolist()
            paths.append(ids[length:] if ids[:length] == self._tail_ids else [])
        return paths

    def _compute_top_costs(self, paths: list[list[int]], count: int) -> list[dict[int, float]]:
        """Return the surprisals of the `count` most probable tokens after each of `paths`."""
        count = min(count, self._lm.vocabulary.size)
        rows = self._reduce(paths, partial(_select_top_tokens, self._lm, count), 2 * count)
        return [dict(zip(map(int, row[:count]), row[count:], strict=True)) for row in rows]

    def _reduce(self, paths: list[list[int]], reducer: Reducer, width: int = 5) -> np.ndarray:
        # The last slot is a placeholder for the token to predict.
        slots = [[self._lm.vocabulary.start_id or 0, *self._context_ids, *p, 0] for p in paths]
        return compute_suffix_statistics(
            self._lm, slots, [1] * len(paths), reducer, column_count=width
        )


def _select_top_tokens(lm: LanguageModel, count: int, hidden: Tensor, _: Tensor, __: int) -> Tensor:
    """Return shape (rows, 2 * count): the top token ids, then their surprisals."""
    (logits,) = lm.iter_logits(hidden, lm.vocabulary.size)
    top = logits.float().log_softmax(1).topk(count)
    return torch.cat([top.indices, -top.values], dim=1)
