"""A reference scorer in float64, for one sentence at a time. It shares no code with helpers."""

import math
import re
import unicodedata

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# For each model kind: the start token, the end token, and the prefixes of space-initial tokens.
TOKEN_CONVENTIONS = {
    "llama": ("<s>", "</s>", ("▁",)),
    "qwen": ("<|endoftext|>", "<|im_end|>", ("Ġ",)),
    "wordpiece": ("[CLS]", None, ()),
    "characters": ("<|endoftext|>", None, ()),
    "gpt": (None, None, ()),
}
DEFAULT_CONVENTION = ("<|endoftext|>", "<|endoftext|>", ("Ġ", " "))
EAGER_OPTIONS = {"attn_implementation": "eager", "use_kernels": False}


class ReferenceScorer:
    """Computes each measure from its definition, with the `kind` of model at `path`."""

    def __init__(self, path, kind="gpt2"):
        self.model = AutoModelForCausalLM.from_pretrained(
            path, dtype=torch.float64, **EAGER_OPTIONS
        )
        self.tokenizer = AutoTokenizer.from_pretrained(path)
        start_token, end_token, space_prefixes = TOKEN_CONVENTIONS.get(kind, DEFAULT_CONVENTION)
        vocab = self.tokenizer.get_vocab()
        self.start_ids = [vocab[start_token]] if start_token else []
        self.end_ids = {vocab[end_token]} if end_token else set()
        self.space_ids = {i for token, i in vocab.items() if token.startswith(space_prefixes)}
        self.nonspace_ids = set(range(self.model.config.vocab_size)) - self.space_ids

    @torch.no_grad()
    def compute_log_probs(self, ids):
        """Return shape (len(ids) + 1, vocabulary). Row i is the distribution after `ids[:i]`."""
        rows = self.model(torch.tensor([self.start_ids + ids])).logits[0].double().log_softmax(1)
        return rows if self.start_ids else torch.cat([rows[:1] * math.nan, rows])

    def tokenize_text(self, text):
        """Return the token ids of `text`, and each token's start and end offset."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        encoded = self.tokenizer(text, return_offsets_mapping=True, **options)
        return encoded.input_ids, encoded.offset_mapping

    def score_span(self, text, start, end, correction=True):
        """Return n_tokens and the four measures in nats for `text[start:end]`.

        `correction` applies the published word-boundary correction.
        """
        text = text.rstrip()
        ids, offsets = self.tokenize_text(text)
        rows = self.compute_log_probs(ids)
        indices = [i for i, (a, b) in enumerate(offsets) if a < end and b > start]
        while indices[0] > 0 and not text[slice(*offsets[indices[0] - 1])].strip():
            indices.insert(0, indices[0] - 1)

        def compute_boundary_term(row, tokens):
            return -rows[row, sorted(tokens | self.end_ids)].logsumexp(0).item()

        surprisal = 0.0
        for i in indices:
            surprisal -= rows[i, ids[i]].item()
            if correction and self.space_ids:
                if ids[i] in self.space_ids:
                    surprisal -= compute_boundary_term(i, self.space_ids)
                elif i == 0:
                    surprisal -= compute_boundary_term(0, self.nonspace_ids)
                if i + 1 == len(ids) or ids[i + 1] in self.space_ids:
                    surprisal += compute_boundary_term(i + 1, self.space_ids)
        before, after = (-(rows[i].exp() @ rows[i]).item() for i in (indices[0], indices[-1] + 1))
        return [len(indices), surprisal, before, after, before - after]

    def score_target(self, text, start, end):
        """Return the surprisal of `text[start:end]` as a whole word, in nats.

        Whitespace, punctuation, the first byte of a curly quote or the end token may end it.
        """
        published = self.score_span(text[:end], start, end)[1]
        if not self.space_ids:
            return published
        boundary_ids = self.space_ids | self.end_ids
        word_end_ids = boundary_ids | {self.tokenize_text(f"a{mark}")[0][1] for mark in "‘’“”–—…"}
        for token in range(len(self.tokenizer)):
            character = self.tokenizer.decode([token], skip_special_tokens=True)[:1]
            if character and (character.isspace() or unicodedata.category(character)[0] == "P"):
                word_end_ids.add(token)
        row = self.compute_log_probs(self.tokenize_text(text[:end])[0])[-1]
        boundary, word_end = (row[sorted(ids)].logsumexp(0) for ids in (boundary_ids, word_end_ids))
        return published + (boundary - word_end).item()

    def score_words(self, text, correction=True):
        """Return `score_span` with `correction` for each whitespace-delimited word of `text`."""
        return [self.score_span(text, *m.span(), correction) for m in re.finditer(r"\S+", text)]
