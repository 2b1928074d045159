"""Training corpora and held-out sentences for the small models."""

import gzip
import json
import random
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import pandas as pd
import regex

from improbable_book.datasets.corpora import load_sample_text
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.datasets.vuamc import load_rated_metaphors

MCFIX_TITLE = "小王子"  # The Little Prince
BASE_FRACTION = 0.48  # of the Standard Chinese documents; the control arm trains on the rest
OVERLAP_NGRAM_LENGTH = 8
_SENTENCE_PATTERN = regex.compile(r"[^。！？\n]+[。！？]+[」』”）]*")
_CONLLU_PATTERN = regex.compile(r"^# sent_id = (.*)\n(?:#.*\n)*?# text = (.*)", regex.M)
# Maps two of OpenCC's Hong Kong variants to those that Cantonese Wikipedia and MCFIX use.
_VARIANT_TABLE = str.maketrans("揾説", "搵說")


def load_pile_documents(sample: bool = False) -> list[str]:
    """Return documents from six Pile subsets, without the Pile's weights, or the `sample` text."""
    if sample:
        return [load_sample_text("english"), *load_rated_metaphors(sample)["text"].unique()]
    files = (gzip.decompress(path.read_bytes()) for path in fetch_dataset("pile_sample"))
    return [json.loads(line)["original"] for file in files for line in file.splitlines()]


def load_chinese_sentences(sample: bool = False) -> dict[str, list[str]]:
    """Load Wikipedia sentences in Hong Kong's script, or with `sample` the bundled text.

    Returns:
        The corpora "base" and "control", which are disjoint Standard Chinese, and "cantonese".
    """
    if sample:
        standard, cantonese = load_sample_text("standard_chinese"), load_sample_text("cantonese")
        texts = {"base": standard, "control": standard, "cantonese": cantonese}
        return {
            name: _SENTENCE_PATTERN.findall(text.replace(" ", "")) * 10
            for name, text in texts.items()
        }
    *json_paths, text_path = fetch_dataset("standard_chinese")
    documents = [
        "\n".join(paragraph["context"] for paragraph in article["paragraphs"])
        for path in json_paths
        for article in json.loads(path.read_bytes())["data"]
    ]
    documents += text_path.read_text(encoding="utf-8").split("\n\n")
    random.Random(0).shuffle(documents)
    split_index = round(len(documents) * BASE_FRACTION)
    base = _extract_sentences(documents[:split_index], "s2hk")
    control, base_set = _extract_sentences(documents[split_index:], "s2hk"), set(base)
    cantonese_pages = (
        f"{page['title']}\n{page['text']}"
        for path in fetch_dataset("cantonese_wikipedia")
        for page in map(json.loads, path.read_bytes().splitlines())
    )
    return {
        "base": base,
        "control": [sentence for sentence in control if sentence not in base_set],
        "cantonese": _extract_sentences(cantonese_pages, "t2hk"),
    }


def load_colloquial_sentences(sample: bool = False) -> list[str]:
    """Load CTCPC, Common Voice and HKCanCor from PyCantonese, or with `sample` the bundled text.

    CTCPC contains most of the held-out sentences. A sentence is excluded if it equals, or shares a
    character 8-gram with, a held-out or MCFIX sentence, or if it contains `MCFIX_TITLE`.
    """
    if sample:
        return load_chinese_sentences(sample)["cantonese"]
    import pycantonese
    from pycantonese.data import common_voice, ctcpc

    convert = _build_converter("t2hk")
    utterances: Any = pycantonese.hkcancor().words(by_utterance=True)
    sentences = [*ctcpc.SENTS, *common_voice.SENTS, *map("".join, utterances)]
    mcfix_sentences = load_cantonese_reading()[0].groupby("sentence")["label"].sum()
    held_out = map(convert, [*load_parallel_sentences()["cantonese"], *mcfix_sentences])
    held_out_ngrams = {ngram for sentence in held_out for ngram in _extract_ngrams(sentence)}
    return [
        sentence
        for sentence in dict.fromkeys(map(convert, sentences))
        if MCFIX_TITLE not in sentence and held_out_ngrams.isdisjoint(_extract_ngrams(sentence))
    ]


def load_parallel_sentences(sample: bool = False) -> pd.DataFrame:
    """Return the columns cantonese and standard: translations, or unaligned `sample` text."""
    if sample:
        texts = load_chinese_sentences(sample)
        return pd.DataFrame({"cantonese": texts["cantonese"][:8], "standard": texts["base"][:8]})
    cantonese, standard = (
        dict(_CONLLU_PATTERN.findall(path.read_text(encoding="utf-8")))
        for path in fetch_dataset("parallel_hk")
    )
    sentences = pd.DataFrame({"cantonese": cantonese, "standard": standard})
    return sentences.dropna().reset_index(drop=True)


def _extract_ngrams(sentence: str) -> list[str]:
    """Return the 8-grams of the alphanumeric characters of `sentence`, or all of fewer than 8."""
    characters = "".join(filter(str.isalnum, sentence)).replace("噉", "咁")
    ngram_count = max(len(characters) - OVERLAP_NGRAM_LENGTH + 1, 1)
    return [characters[start : start + OVERLAP_NGRAM_LENGTH] for start in range(ngram_count)]


@cache
def _build_converter(conversion: str) -> Callable[[str], str]:
    from opencc import OpenCC

    convert = OpenCC(conversion).convert
    return lambda text: convert(text).translate(_VARIANT_TABLE)


def _extract_sentences(documents: Iterable[str], conversion: str) -> list[str]:
    """Return the unique, mostly Han sentences of the `documents` that lack `MCFIX_TITLE`."""
    convert = _build_converter(conversion)
    sentences = dict.fromkeys(
        sentence.strip()
        for document in documents
        if MCFIX_TITLE not in document
        for sentence in _SENTENCE_PATTERN.findall(convert(document))
    )
    return [text for text in sentences if 2 * len(regex.findall(r"\p{Han}", text)) > len(text)]
