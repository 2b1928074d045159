"""Count many token sequences in one pass over a stream, in constant memory."""

from collections.abc import Iterable, Sequence

import numpy as np

MAX_BLOCK_TOKENS = 2**17  # sized to fit the CPU cache


class SequenceCounter:
    """A trie of reversed token sequences, so that a match is counted at its last token.

    Args:
        sequences: The non-empty sequences of token ids to count.
    """

    def __init__(self, sequences: Iterable[Sequence[int] | np.ndarray]) -> None:
        reversed_sequences = [tuple(int(token) for token in reversed(ids)) for ids in sequences]
        self.max_sequence_length = max(map(len, reversed_sequences))
        # The last id represents every larger token id.
        self.alphabet_size = max(map(max, reversed_sequences)) + 2
        # Per depth: sorted node keys (parent * alphabet_size + token), the token ids that occur
        # at that depth, and the nodes that have children.
        self.node_keys: list[np.ndarray] = []
        self.token_masks: list[np.ndarray] = []
        self.has_children: list[np.ndarray] = []
        # The depth and node index at which each sequence terminates.
        self.terminal_nodes = np.empty((2, len(reversed_sequences)), dtype=int)
        nodes = np.zeros(len(reversed_sequences), dtype=int)
        active_indices = np.arange(len(reversed_sequences))
        for depth in range(self.max_sequence_length):
            tokens = np.array([reversed_sequences[index][depth] for index in active_indices])
            keys, nodes = np.unique(nodes * self.alphabet_size + tokens, return_inverse=True)
            self.terminal_nodes[0, active_indices] = depth
            self.terminal_nodes[1, active_indices] = nodes
            is_longer = np.array(
                [len(reversed_sequences[index]) > depth + 1 for index in active_indices]
            )
            self.node_keys.append(keys)
            self.token_masks.append(np.bincount(tokens, minlength=self.alphabet_size) > 0)
            self.has_children.append(np.bincount(nodes[is_longer], minlength=len(keys)) > 0)
            nodes, active_indices = nodes[is_longer], active_indices[is_longer]
        # Every token visits depth 0, so it uses a lookup table instead of a binary search.
        self.root_children = np.full(self.alphabet_size, len(self.node_keys[0]))
        self.root_children[self.node_keys[0]] = np.arange(len(self.node_keys[0]))
        self.has_children[0] = np.append(self.has_children[0], False)

    def count(self, blocks: Iterable[np.ndarray], stops: Sequence[int]) -> np.ndarray:
        """Count each sequence in prefixes of a token stream.

        Args:
            blocks: The stream, as consecutive arrays of token ids.
            stops: Prefix lengths in tokens, in ascending order.

        Returns:
            The cumulative counts, shape (n_stops, n_sequences).

        Raises:
            ValueError: If the stream is shorter than a value of `stops`.
        """
        node_counts = [np.zeros(len(keys) + 1, dtype=np.int64) for keys in self.node_keys]
        offsets = np.cumsum([0, *map(len, node_counts)])
        terminal_indices = offsets[self.terminal_nodes[0]] + self.terminal_nodes[1]
        overlap, position, rows = (
            np.full(self.max_sequence_length - 1, self.alphabet_size - 1),
            0,
            [],
        )
        stream, block = iter(blocks), np.zeros(0, dtype=int)
        for stop in stops:
            while position < stop:
                if not len(block):
                    if (next_block := next(stream, None)) is None:
                        raise ValueError(f"The stream ends after {position:,} of {stop:,} tokens.")
                    block = next_block
                token_count = min(MAX_BLOCK_TOKENS, stop - position, len(block))
                tokens = np.minimum(
                    np.concatenate([overlap, block[:token_count]]), self.alphabet_size - 1
                )
                self._accumulate_counts(tokens, node_counts)
                overlap = tokens[token_count:]
                block = block[token_count:]
                position = position + token_count
            rows.append(np.concatenate(node_counts)[terminal_indices])
        return np.stack(rows)

    def _accumulate_counts(self, tokens: np.ndarray, node_counts: list[np.ndarray]) -> None:
        nodes = self.root_children[tokens[self.max_sequence_length - 1 :]]
        node_counts[0] += np.bincount(nodes, minlength=len(node_counts[0]))
        positions = np.flatnonzero(self.has_children[0][nodes])
        nodes, positions = nodes[positions], positions + self.max_sequence_length - 1
        for depth, keys in enumerate(self.node_keys[1:], start=1):
            preceding_tokens = tokens[positions - depth]
            is_candidate = self.token_masks[depth][preceding_tokens]
            query_keys = nodes[is_candidate] * self.alphabet_size + preceding_tokens[is_candidate]
            nodes = np.searchsorted(keys, query_keys).clip(max=len(keys) - 1)
            is_match = keys[nodes] == query_keys
            node_counts[depth] += np.bincount(nodes[is_match], minlength=len(node_counts[depth]))
            is_match &= self.has_children[depth][nodes]
            nodes, positions = nodes[is_match], positions[is_candidate][is_match]
