"""Metaphors of the VU Amsterdam Metaphor Corpus, with Do Dinh et al.'s novelty ratings."""

import re

import pandas as pd

from helpers.cache import hash_json
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY

NOVELTY_THRESHOLD = 0.5  # the lowest rating that the papers classify as novel
SPAN_COLUMNS = ["text", "start", "end"]

# The export separates all tokens by spaces, unlike the text that a model was trained on.
_EXTRA_SPACE_PATTERN = re.compile(
    r" (?=(?:[,.?!:;)’]|\.\.|'(?:s|ve|re|ll|m|d)|n't)(?: |$))|(?<=\w) (?='(?: |$))|(?<=[‘(]) ", re.I
)
_REPLACEMENTS = {r"\bupto\b": "up to", r"\bawayfrom\b": "away from", r"formula\]": "[formula]"}
# The three rated words that the export omits: by sentence id, the preceding text and the words.
_MISSING_WORDS = {
    "alp-fragment01-57": ("after the group", "con act"),
    "kbd-fragment21-8049": ("got ta be", "catched"),
}


def load_rated_metaphors(sample: bool = False) -> pd.DataFrame:
    """Load the rated words with their sentences.

    Args:
        sample: Load a few model-written sentences with simulated ratings instead.

    Returns:
        A row for each rated word: fragment, genre, text, start, end, word, novelty and novel.
    """
    table = _load_sample() if sample else _load_corpus()
    spans = zip(table["text"].tolist(), table["start"], table["end"], strict=True)
    table["word"] = [text[start:end] for text, start, end in spans]
    table["novel"] = table["novelty"] >= NOVELTY_THRESHOLD
    return table[["fragment", "genre", *SPAN_COLUMNS, "word", "novelty", "novel"]]


def hash_spans(words: pd.DataFrame) -> str:
    """Return the hash of the `SPAN_COLUMNS` of `words`, which identifies them in a request."""
    return hash_json(words[SPAN_COLUMNS].to_dict("list"))


def _load_sample() -> pd.DataFrame:
    table = pd.read_csv(DATA_DIRECTORY / "samples" / "metaphors.tsv", sep="\t")
    bracketed_text = table["text"].str
    table["start"], table["end"] = bracketed_text.find("["), bracketed_text.find("]") - 1
    table["text"] = bracketed_text.replace(r"[\[\]]", "", regex=True)
    return table


def _load_corpus() -> pd.DataFrame:
    train_path, test_path = fetch_dataset("vuamc")
    columns = ["fragment", "number", "text"]
    sentences = pd.concat(
        pd.read_csv(
            path, names=columns, skiprows=header_rows, encoding=encoding, dtype=str, na_filter=False
        )
        for path, header_rows, encoding in [(train_path, 0, "cp1252"), (test_path, 1, "utf-8")]
    )
    sentences.index = sentences["fragment"] + "-" + sentences["number"]
    table = pd.read_csv(DATA_DIRECTORY / "vuamc_index.tsv.gz", sep="\t").join(
        sentences, on="sentence_id"
    )
    table["text"] = list(map(_detokenize_sentence, table["sentence_id"], table["text"]))

    ratings = pd.read_csv(fetch_dataset("novelty")[0], dtype={"score": float})
    ratings.index = pd.Index([".".join(map(str, ids)) for ids in ratings.iloc[:, :3].to_numpy()])
    # For a word with two ratings, the paper uses the maximum.
    rating_ids = table["rating_ids"].str.split(",").explode()
    table["novelty"] = rating_ids.map(ratings["score"]).groupby(level=0).max()
    return table


def _detokenize_sentence(sentence_id: str, tokenized_text: str) -> str:
    text = " ".join(tokenized_text.replace("M_", "").split())
    if sentence_id in _MISSING_WORDS:
        preceding_text, words = _MISSING_WORDS[sentence_id]
        text = text.replace(preceding_text, f"{preceding_text} {words}")
    for pattern, replacement in _REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return _EXTRA_SPACE_PATTERN.sub("", text)
