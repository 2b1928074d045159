"""Loaders for English reading data.

With `sample`, a loader returns model-written text and simulated measures. The column `unit`
identifies the sentence, which is the cluster that the bootstrap resamples.
"""

import csv

import numpy as np
import pandas as pd

from improbable_book import provenance
from improbable_book.datasets.corpora import load_sample_text
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY

PYTHIA_SIZES = ["160M", "410M", "1B", "1.4B", "2.8B"]  # in the order of the pinned files
_UCL_MEASURES = {
    "RTfirstpass": "First pass",
    "self_paced_reading_time": "Self-paced",
    "N400": "N400",
}
_CONSTRUCTION_LABELS = {"NPS": "NP/S", "NPZ": "NP/Z", "MVRR": "Reduced relative"}


def load_natural_stories() -> pd.DataFrame:
    """Load Natural Stories (Futrell et al. 2021).

    Returns:
        One row per word, with the columns item (the story), zone, word and rt (mean ms). The first
        word of each story has no rt.
    """
    return _read_natural_stories().drop(columns="reader_count")


def _read_natural_stories() -> pd.DataFrame:
    times, words = (
        pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, na_values=[""])
        for path in fetch_dataset("natural_stories")
    )
    column_names = {"meanItemRT": "rt", "nItem": "reader_count"}
    times = times[["item", "zone", *column_names]].rename(columns=column_names)
    # The pinned processed_wordinfo.tsv lists each time one zone early. The corpus's authors
    # corrected that offset on 2025-05-13, in processed_RTs.tsv only.
    times["zone"] += 1
    return words.merge(times, how="left", on=["item", "zone"], validate="one_to_one")


def load_story_words(sample: bool = False) -> pd.DataFrame:
    """Load Natural Stories with mean Self-paced and Maze times in ms, and surprisals in bits.

    The maze times are Boyce and Levy's (2023). The surprisals, one column for each of Pythia's
    sizes, are those of Michaelov, Arnett and Bergen (2024), without the boundary correction.
    self_paced_count and maze_count are the numbers of readings in each mean.
    """
    if sample:
        count_columns = ["self_paced_count", "maze_count"]
        words = _simulate_words("Self-paced", "Maze", *count_columns, *PYTHIA_SIZES)
        return words.assign(item=words["unit"] // 2).drop(columns=["sentence", "word_index"])
    words = _read_natural_stories().sort_values(["item", "zone"], ignore_index=True)
    released_tables = [pd.read_csv(path, sep="\t") for path in fetch_dataset("pythia_stories")]
    key_columns = ["docid", "sentid", "sentpos"]
    maze = pd.read_csv(fetch_dataset("maze")[0], sep="\t").groupby(key_columns)["rt"]
    maze = maze.agg(Maze="mean", maze_count="count")
    # The released rows are the stories' words in order, without each story's first word.
    measures = released_tables[0][key_columns].join(maze, on=key_columns)
    measures = measures.rename(columns={"sentid": "unit"})
    for size, table in zip(PYTHIA_SIZES, released_tables, strict=True):
        measures[size] = table["Surprisal"] / np.log(2)
    measures = measures[["unit", *maze, *PYTHIA_SIZES]].set_axis(words.index[words["zone"] > 1])
    provenance.record_source(
        "released", "Pythia's surprisals of the stories", "Michaelov et al. 2024"
    )
    words = words.rename(columns={"rt": "Self-paced", "reader_count": "self_paced_count"})
    words = words.join(measures)
    return words.assign(unit=words["unit"].bfill().astype(int))


def load_ucl_words(sample: bool = False) -> pd.DataFrame:
    """Load the UCL corpus's sentence-internal words, with First pass, Self-paced, N400 and Cloze.

    The measures are Frank et al.'s (2013, 2015). Cloze is the surprisal in bits of the cloze
    responses, from de Varda, Marelli and Amenta (2024), with add-one smoothing. It is missing for
    capitalised words. word_index counts from 0.
    """
    if sample:
        return _simulate_words(*_UCL_MEASURES.values(), "Cloze")
    table = pd.read_csv(fetch_dataset("ucl")[0], keep_default_na=False, na_values=[""])
    table = table[table["is_start_end"] == 0]
    # Upstream lower-cases the responses but not the target, so a capitalised target never matches.
    is_lower_case = table["word"] == table["word"].str.lower()
    table = table.assign(Cloze=table["cloze_s"].where(is_lower_case) / np.log(2))
    column_names = {"sent_id": "unit", "context_length": "word_index"} | _UCL_MEASURES
    table = table[["sentence", "word", "Cloze", *column_names]].rename(columns=column_names)
    return table.sort_values(["unit", "word_index"], ignore_index=True)


def load_graded_cloze(sample: bool = False) -> pd.DataFrame:
    """Load Brothers and Kuperberg (2021): one row per trial, with rt summed over three words."""
    if sample:
        return pd.read_csv(DATA_DIRECTORY / "samples" / "stimuli.csv")
    column_names = {"SUB": "participant", "ITEM": "item", "condition": "condition"}
    column_names |= {"FullSentence": "sentence", "critical_word": "target", "SUM_3RT_trimmed": "rt"}
    table = pd.read_csv(fetch_dataset("graded_cloze")[0], sep="\t").rename(columns=column_names)
    # Each sentence ends at its target, but one is truncated in the file.
    table = table[table["sentence"].str.split().str.len() == table["position"]]
    levels = table["condition"].map({"HC": "High", "MC": "Medium", "LC": "Low"})
    table = table.assign(condition=levels, word_index=table["position"] - 1)
    return table[[*column_names.values(), "word_index"]].reset_index(drop=True)


def load_garden_paths(sample: bool = False) -> pd.DataFrame:
    """Load Huang et al. (2024): one row per item, construction and version (ambiguous or not).

    `critical_index` is the index, from 0, of the disambiguating word.
    """
    sample_path = DATA_DIRECTORY / "samples" / "garden_paths.csv"
    table = pd.read_csv(sample_path if sample else fetch_dataset("garden_paths")[0])
    construction = table["condition"].str.partition("_")[0].map(_CONSTRUCTION_LABELS)
    position_columns = {"ambiguous": "disambPositionAmb", "unambiguous": "disambPositionUnamb"}
    versions = [
        table[["item"]].assign(
            construction=construction,
            version=version,
            sentence=table[version],
            critical_index=table[position_column] - 1,
        )
        for version, position_column in position_columns.items()
    ]
    return pd.concat(versions, ignore_index=True)


def _simulate_words(*measures: str) -> pd.DataFrame:
    """Return the words of 20 sample sentences, with a random column for each of `measures`."""
    sentences = [f"{text.strip()}." for text in load_sample_text("english").split(".")[:20]]
    words = pd.DataFrame(
        [
            (unit, sentence, index, word)
            for unit, sentence in enumerate(sentences)
            for index, word in enumerate(sentence.split())
        ],
        columns=["unit", "sentence", "word_index", "word"],
    )
    rng = np.random.default_rng(0)
    return words.assign(**{name: rng.gamma(9, 30, len(words)) for name in measures})
