"""Real reading corpora in the layout of `score_table`, from stored or released surprisals."""

from functools import cache

import numpy as np
import pandas as pd

from helpers.frequency import get_word_lengths, look_up_frequencies
from helpers.tables.schema import LAGS, LEXICAL_COLUMNS, POSITION_COLUMNS
from helpers.tables.stimuli.positions import describe_words
from helpers.tables.stimuli.spans import find_word_spans
from improbable_book.datasets.cantonese_authors import load_authors_measures
from improbable_book.datasets.english import load_story_words
from improbable_book.datasets.mcfix import load_cantonese_reading
from improbable_book.datasets.meco import load_meco
from improbable_book.paths import DATA_DIRECTORY


def read_stored_table(pattern):
    (path,) = (DATA_DIRECTORY / "runs").glob(f"{pattern}*.parquet")
    return pd.read_parquet(path)


def add_score_columns(words):
    """Add length, position and lexical lags to `words`, which are in reading order.

    `words` has `text_id`, `word` and `zipf_frequency`. The check looks up the other lags itself.
    """
    tokens = words.word.str.replace(r"\s", "", regex=True).fillna("").replace("", "-")
    texts = tokens.groupby(words.text_id, sort=False).agg(" ".join).tolist()
    spans = describe_words(texts, find_word_spans(texts)).set_axis(words.index)
    scored = words.assign(scored_text_id=spans.text_id, length=get_word_lengths(tokens))
    scored = scored.join(spans[POSITION_COLUMNS]).query("length > 0")
    by_text = scored.groupby("scored_text_id")[LEXICAL_COLUMNS]
    lags = [by_text.shift(n).add_prefix(f"{lag}_") for n, lag in enumerate(LAGS, start=1)]
    return scored.drop(columns="text_id").join(lags)


@cache
def load_scored_stories():
    """Natural Stories with its self-paced and maze times, under GPT-2."""
    scores = read_stored_table("reading_times/Natural-Stories-under-openai-community-gpt2")
    return load_story_words().join(scores)


@cache
def load_scored_meco():
    """Each language's gaze durations under mGPT. A word with no frequency has no surprisal."""
    tables = {}
    for language, words in load_meco().items():
        lengths = words.groupby("text_id").word_index.max()
        positions = [(text, n + 1) for text, length in lengths.items() for n in range(length)]
        words = words.set_index(["text_id", "word_index"]).reindex(positions).reset_index()
        words["word"] = words.word.fillna("unknown")  # so that no lag reaches across a gap
        words["surprisal"] = words.surprisal.where(words.zipf_frequency.notna())
        tables[language] = add_score_columns(words)
    return tables


@cache
def load_scored_mcfix():
    """MCFIX's words, indexed by `nr_row`, with a surprisal column for each of two models.

    CantoneseLLM's are its authors' released values. SmolLM2 was trained on English.
    """
    words = load_cantonese_reading()[0]
    table = pd.DataFrame({"text_id": words.sentence, "word": words.label, "target": words.target})
    table["CantoneseLLM"] = load_authors_measures(words)["CantoneseLLM-7B"].lexical_surprisal
    english_model = read_stored_table("cantonese_reading/surprisal-of-SmolLM2-135M")
    table["SmolLM2"] = np.asarray(english_model.lexical_surprisal)
    return add_score_columns(table.join(look_up_frequencies(words.target, "yue")))
