"""Tokenisation with exact character offsets, and the token classes of the boundary correction."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import regex
from tokenizers import Encoding, Tokenizer

from helpers.cache import hash_json
from helpers.errors import UserError
from helpers.text import SPACE

# The tokenizer needs over 100 bytes for each character, so a long text is split into chunks
# that overlap by enough characters for their token boundaries to agree again.
TOKENIZER_CHUNK_LENGTH = 200_000
TOKENIZER_CHUNK_OVERLAP = 2_000

type Text = str | tuple[str, ...]  # a tuple is tokenised word by word and joined with nothing


class Vocabulary:
    """Tokenises text as plain characters: no special token is added, or parsed from the text.

    Args:
        tokenizer: A transformers tokenizer with a `tokenizers` backend. It is copied.
        network: The model, whose configs name the start and end tokens.
        size: The number of the model's logits.
        start_token: Whether each text is preceded by a start token.
    """

    def __init__(self, tokenizer: Any, network: Any, size: int, start_token: bool) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UserError(
                f"{type(tokenizer).__name__} does not provide character offsets. "
                "Pass tokenizer= a hub id or directory that has a tokenizer.json."
            )
        self._spec = json.loads(tokenizer.backend_tokenizer.to_str())
        self._spec |= {"post_processor": None, "truncation": None, "padding": None}
        if self._spec["model"].get("dropout"):  # BPE dropout would make the tokens random
            self._spec["model"]["dropout"] = None
        self.unknown_id = _ensure_unknown_token(self._spec)
        self._tokenizer = _build_tokenizer(self._spec)
        self.size = size

        def filter_ids(*values: int | list[int] | None) -> list[int]:
            flat = chain.from_iterable(v if isinstance(v, list) else [v] for v in values)
            return [i for i in flat if i is not None and 0 <= i < size]

        config = network.config.get_text_config()
        config_ids = [getattr(config, name, None) for name in ("bos_token_id", "eos_token_id")]
        start_ids = filter_ids(
            tokenizer.bos_token_id, tokenizer.cls_token_id, *config_ids, tokenizer.eos_token_id
        )
        self.start_id = start_ids[0] if start_ids and start_token else None
        # A chat model's end of turn is often listed only in generation_config.json.
        stop_ids = getattr(getattr(network, "generation_config", None), "eos_token_id", None)
        self.end_ids = sorted(set(filter_ids(tokenizer.eos_token_id, config_ids[1], stop_ids)))
        self.space_initial_mask = self._find_space_initial()

    @cached_property
    def fingerprint(self) -> str:
        return hash_json(self._spec)

    def _find_space_initial(self) -> np.ndarray:
        """Return a mask of space-initial tokens. WordPiece and character vocabularies have none."""
        mask = np.zeros(self.size, dtype=bool)
        space_markers = {token[0] for token in self._tokenizer.encode("a a").tokens[1:]} & set(
            "Ġ▁ "
        )
        entries = self._tokenizer.get_vocab().items()
        spaced = {t: i for t, i in entries if t[:1] in space_markers | {" "} and i < self.size}
        if space_markers and any(token.strip("Ġ▁ ") for token in spaced):
            mask[list(spaced.values())] = True
        return mask

    @cached_property
    def word_boundary_mask(self) -> np.ndarray:
        """A mask, of shape (size,), of tokens that cannot continue a word: those that begin with
        whitespace or punctuation, and the end tokens."""
        mask = self.space_initial_mask.copy()
        other_ids = np.flatnonzero(~mask)
        pieces = self._tokenizer.decode_batch(other_ids[:, None].tolist(), skip_special_tokens=True)
        match_boundary = regex.compile(rf"[{SPACE}\p{{P}}]").match
        mask[other_ids] = [bool(match_boundary(piece)) for piece in pieces]
        # Curly quotes and dashes may be spelt in bytes, which do not decode one by one.
        for tokens in self.encode([f"a{mark}" for mark in "‘’“”–—…"]):
            first = tokens[tokens[:, 1] == 1, 0][:1]
            mask[first[first != self.unknown_id]] = True
        mask[self.end_ids] = True
        return mask

    @cached_property
    def _continuation_tokenizer(self) -> Tokenizer:
        """The tokenizer without the space that some put in front of a text."""

        def remove_prefix_space(step: Any) -> Any:
            if isinstance(step, list):
                return [remove_prefix_space(item) for item in step if item.get("type") != "Prepend"]
            if not isinstance(step, dict):
                return step
            if step.get("type") == "Prepend":
                return None
            overrides = {"add_prefix_space": False, "prepend_scheme": "never"}
            return {
                name: overrides.get(name, remove_prefix_space(value))
                for name, value in step.items()
            }

        steps = {
            name: remove_prefix_space(self._spec[name]) for name in ("normalizer", "pre_tokenizer")
        }
        return _build_tokenizer(self._spec | steps)

    def encode(self, texts: list[Text]) -> Iterator[np.ndarray]:
        """Yield for each of `texts` an array of shape (tokens, 3): id, start and end offset."""
        short_texts = [
            t if isinstance(t, str) and len(t) <= TOKENIZER_CHUNK_LENGTH else "" for t in texts
        ]
        for text, encoding in zip(texts, self._tokenizer.encode_batch(short_texts), strict=True):
            if isinstance(text, tuple):
                tokens = self._encode_words(text)
            else:
                tokens = (
                    self._encode_long(text)
                    if len(text) > TOKENIZER_CHUNK_LENGTH
                    else _to_token_array(encoding)
                )
            if tokens[:, 0].max(initial=0) >= self.size:
                raise UserError(
                    f"The tokenizer gives ids past the model's {self.size:,} tokens. "
                    "Pass tokenizer= the one that the model was trained with."
                )
            yield tokens

    def encode_continuations(self, words: list[str]) -> list[list[int]]:
        """Return the token ids of each of `words`, as if it followed text without a space."""
        return [encoding.ids for encoding in self._continuation_tokenizer.encode_batch_fast(words)]

    def _encode_words(self, words: tuple[str, ...]) -> np.ndarray:
        encoded = {
            word: _to_token_array(self._continuation_tokenizer.encode(word))
            for word in set(words[1:])
        }
        parts = [
            _to_token_array(self._tokenizer.encode(words[0])),
            *(encoded[word] for word in words[1:]),
        ]
        shifts = list(accumulate(map(len, words[:-1]), initial=0))
        tokens = np.concatenate(parts)
        tokens[:, 1:] += np.repeat(shifts, [len(part) for part in parts])[:, None]
        return tokens

    def _encode_long(self, text: str) -> np.ndarray:
        parts, position = [], 0
        while position < len(text):
            offset = max(position - TOKENIZER_CHUNK_OVERLAP, 0)
            tokens = _to_token_array(
                self._tokenizer.encode(text[offset : position + TOKENIZER_CHUNK_LENGTH])
            )
            tokens[:, 1:] += offset
            starts, cut = tokens[:, 1], position + TOKENIZER_CHUNK_LENGTH
            if cut < len(text):
                # Cut between tokens that share no character, and before a space if one is near:
                # there the next chunk is sure to have a boundary too.
                boundaries = starts[1:][starts[1:] >= tokens[:-1, 2]]
                candidates = boundaries[
                    (boundaries > position) & (boundaries <= cut - TOKENIZER_CHUNK_OVERLAP)
                ][::-1][:500].tolist()
                spaced = (i for i in candidates if text[i].isspace() or text[i - 1].isspace())
                cut = next(chain(spaced, candidates), cut)
            parts.append(tokens[(starts >= position) & (starts < cut)])
            position = cut
        return np.concatenate(parts)


def _to_token_array(encoding: Encoding) -> np.ndarray:
    rows = np.empty((len(encoding), 3), dtype=np.int64)
    rows[:, 0] = encoding.ids
    rows[:, 1:] = np.fromiter(chain.from_iterable(encoding.offsets), np.int64).reshape(-1, 2)
    return rows


def _build_tokenizer(spec: dict[str, Any]) -> Tokenizer:
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.encode_special_tokens = True
    return tokenizer


def _ensure_unknown_token(spec: dict[str, Any]) -> int | None:
    model = spec["model"]
    if model["type"] == "Unigram":
        return model["unk_id"]
    if model.get("unk_token") not in model["vocab"]:
        # BPE silently drops unknown characters, so map them to a token that no text produces.
        special = (token["content"] for token in spec["added_tokens"] if token["special"])
        model["unk_token"] = next((t for t in special if len(t) > 1 and t in model["vocab"]), None)
    return model["vocab"].get(model["unk_token"])
