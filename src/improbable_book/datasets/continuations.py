"""Data sets of prompts with their human-written continuations."""

import json
import re
from collections.abc import Callable

import pandas as pd

from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY

MAX_PROMPT_TOKENS = 200
_SENTENCE_END = re.compile(r"""[.!?]+["'”’)]*(?=\s)""")


def load_human_texts(dataset: str) -> pd.DataFrame:
    """Return a row for each text, with its `prompt` and its `human` continuation.

    Args:
        dataset: "webtext", "writingprompts", "sample" (model-written), or "paragraphs": the WebText
            documents whose first paragraph ends within the prompt, split after that paragraph.
    """
    if dataset == "paragraphs":
        texts = load_human_texts("webtext")
        parts = texts["prompt"].str.extract(r"(?s)^(.*?\n\n)(\S.*)")
        paragraphs = pd.DataFrame({"prompt": parts[0], "human": parts[1] + texts["human"]})
        return paragraphs.dropna().reset_index(drop=True)
    if dataset == "sample":
        passage = (DATA_DIRECTORY / "samples" / "english.txt").read_text(encoding="utf-8")
        suffixes = (passage[match.end() :].lstrip() for match in _SENTENCE_END.finditer(passage))
        rows = [_split_after_sentences(suffix, 1) for suffix in suffixes]
    else:
        records = json.loads(fetch_dataset(dataset)[0].read_text(encoding="utf-8"))
        if dataset == "webtext":
            rows = [(record["prefix_text"], record["reference_text"]) for record in records]
        else:
            rows = [_split_after_sentences(record["essay"], 5) for record in records]
    return pd.DataFrame([row for row in rows if row[1].strip()], columns=["prompt", "human"])


def _split_after_sentences(text: str, sentence_count: int) -> tuple[str, str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    offset = ends[sentence_count - 1] if len(ends) >= sentence_count else len(text)
    return text[:offset], text[offset:]


def tokenise_continuations(
    texts: pd.DataFrame,
    encode: Callable[[str], list[int]],
    max_length: int,
    ends_paragraph: bool = False,
) -> pd.DataFrame:
    """Return `texts` as token ids. Each prompt is truncated to its last `MAX_PROMPT_TOKENS`.

    Args:
        texts: A table with the column `prompt`, and optionally `human`.
        encode: Converts a string to token ids.
        max_length: Each continuation is truncated to this many tokens.
        ends_paragraph: Whether the prompts end with a blank line. They are then encoded as if a
            word followed, because a blank line at the end of a string has different tokens.
    """

    def encode_prompt(text: str) -> list[int]:
        return (encode(text + "A")[:-1] if ends_paragraph else encode(text))[-MAX_PROMPT_TOKENS:]

    token_ids = {"prompt": list(map(encode_prompt, texts["prompt"]))}
    if "human" in texts:
        token_ids["human"] = [encode(text)[:max_length] for text in texts["human"]]
    return pd.DataFrame(token_ids)
