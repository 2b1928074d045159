"""The Cantonese half of the MCFIX eye-tracking corpus, and the Cifu lexicon."""

import numpy as np
import pandas as pd
import regex

from improbable_book.datasets.corpora import load_sample_text
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.paths import DATA_DIRECTORY

OUTCOMES = {
    "FFD": "IA_FIRST_FIXATION_DURATION",
    "SFD": "IA_SECOND_FIXATION_DURATION",
    "TFD": "TOTAL_DURATION",
}
MEASURES = ["lexical_surprisal", "pos_surprisal", "entropy_before", "entropy_reduction"]
# The baseline blocks that each consist of one corpus column.
_ANNOTATION_COLUMNS = {
    "Distance to root": "LD2ROOT",
    "Distance to head": "LD2HEAD",
    "Depth": "DEPTH2ROOT",
    "Neighbours": "Neighbors_Num",
    "Syllables": "N_SYL",
}
_SURPRISAL_COLUMNS = {"JED351": "Sp_jed351", "CLUE": "Sp_clue"}


def load_cantonese_reading(sample: bool = False) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Load the words, the observations in the paper's sample, and their baseline predictors.

    Args:
        sample: Return model-written sentences with simulated annotations and times.

    Returns:
        words: Indexed by nr_row, with sentence, label (with punctuation), context, target, pos, and
            the released surprisals JED351 and CLUE, which include the punctuation before the word.
        rows: One observation per word and task, with nr_row, sentence, task, FFD, SFD and TFD.
        baseline: The predictors of `rows`. The first of two column levels is the ablation block.
    """
    nr_table, tsr_table, surprisals, alignment = _simulate_corpus() if sample else _read_corpus()
    sentence_ids, labels = nr_table["SENTENCE"], normalise_labels(nr_table["IA_LABEL"])
    words = pd.DataFrame({"sentence": sentence_ids, "label": labels}).rename_axis("nr_row")
    words["context"] = labels.groupby(sentence_ids).transform(
        lambda sentence: ["".join(sentence.iloc[:index]) for index in range(len(sentence))]
    )
    # pure_token omits some characters, so it is empty for a word that consists of them.
    stripped_labels = labels.map(lambda label: regex.sub(r"[\p{P}⋯]", "", label))
    tokens = nr_table["pure_token"].str.strip().str.replace("噉", "咁")
    words["target"] = tokens.fillna(stripped_labels)
    words["pos"] = nr_table["pos"].replace("V", "VERB")
    for name, column in _SURPRISAL_COLUMNS.items():
        words[name] = alignment["earlier_release_row"].map(surprisals[column])

    alignment = alignment[alignment["in_paper_sample"] == 1]
    tsr_indices = alignment["tsr_row"].dropna().astype(int)
    tables_by_task = {
        "NR": nr_table.loc[alignment.index],
        "TSR": tsr_table.loc[tsr_indices].set_axis(tsr_indices.index),
    }
    times = pd.concat(tables_by_task, names=["task", "nr_row"])[list(OUTCOMES.values())]
    rows = times.set_axis(list(OUTCOMES), axis=1).reset_index().join(words["sentence"], on="nr_row")
    rows = rows.sort_values(["nr_row", "task"], ignore_index=True)
    return words, rows, _build_baseline(nr_table, rows)


def normalise_labels(labels: pd.Series) -> pd.Series:
    """Return the interest-area `labels` without whitespace, and with 噉 spelled as 咁."""
    return labels.str.replace(r"\s", "", regex=True).str.replace("噉", "咁")


def _build_baseline(nr_table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the predictors of `rows`. Both tasks use the word's annotations in `nr_table`."""
    by_sentence = nr_table.groupby("SENTENCE")
    previous = by_sentence[["Freq", "N_SYL"]].shift()
    blocks = {
        "Part of speech": pd.get_dummies(nr_table["upos*"].replace("V", "VERB")),
        **{name: nr_table[column] for name, column in _ANNOTATION_COLUMNS.items()},
        "Frequency": np.log(nr_table["Freq"] + 1),
        "Previous frequency": np.log(previous["Freq"] + 2).fillna(0),
        "Previous syllables": previous["N_SYL"].fillna(0),
        "Position": (nr_table["n_in_sent"] + 1) / by_sentence["Freq"].transform("size"),
    }
    table = pd.concat({name: pd.DataFrame(block) for name, block in blocks.items()}, axis=1)
    table = table.loc[rows["nr_row"]].set_axis(rows.index)
    table.insert(0, ("Task", "TSR"), rows["task"] == "TSR")
    return table.astype(float)


def _read_corpus() -> tuple[pd.DataFrame, ...]:
    """Return the NR and TSR tables, the earlier release's surprisals, and their row alignment."""
    nr_table, tsr_table = (
        pd.read_csv(path, sep="\t", index_col=0) for path in fetch_dataset("mcfix")
    )
    surprisals = pd.read_csv(fetch_dataset("mcfix_surprisals")[0], sep="\t")
    alignment = pd.read_csv(DATA_DIRECTORY / "mcfix_alignment.tsv", sep="\t", index_col="nr_row")
    return nr_table, tsr_table, surprisals, alignment


def _simulate_corpus() -> tuple[pd.DataFrame, ...]:
    """Return simulated tables for the sample text, in the format of `_read_corpus`."""
    import pycantonese

    clauses = regex.findall(r"\p{Han}+", load_sample_text("cantonese"))
    tagged_clauses = (pycantonese.pos_tag(pycantonese.segment(clause)) for clause in clauses)
    words = pd.DataFrame(
        [
            (clause_index, word_index, word, word, tag, tag, len(word))
            for clause_index, clause in enumerate(tagged_clauses)
            for word_index, (word, tag) in enumerate(clause)
        ],
        columns=["SENTENCE", "n_in_sent", "IA_LABEL", "pure_token", "pos", "upos*", "N_SYL"],
    )
    rng = np.random.default_rng(0)
    for column in [*_ANNOTATION_COLUMNS.values(), "Freq", *_SURPRISAL_COLUMNS.values()]:
        words[column] = words.get(column, rng.integers(1, 20, len(words)))
    nr_table, tsr_table = (
        words.assign(**{column: rng.gamma(4, 20 * words["N_SYL"]) for column in OUTCOMES.values()})
        for _ in range(2)
    )
    alignment = {"tsr_row": words.index, "earlier_release_row": words.index, "in_paper_sample": 1}
    return nr_table, tsr_table, nr_table, pd.DataFrame(alignment)


def load_tagged_lexicon(sample: bool = False) -> dict[str, str]:
    """Return the context-free PyCantonese tag of each Cifu word, or of the `sample`'s words.

    Words that the tagger marks as X are omitted.
    """
    import pycantonese

    words = _simulate_corpus()[0]["pure_token"] if sample else _read_cifu()["Word"]
    tags = {word: pycantonese.pos_tag([word])[0][1] for word in words}
    return {word: tag for word, tag in tags.items() if tag != "X"}


def count_strokes(targets: pd.Series, sample: bool = False) -> pd.Series:
    """Return the total stroke count of each word in `targets`, or simulated counts with `sample`.

    A character takes the first count that Cifu lists for it, or Cifu's mean if it lists none.
    """
    if sample:
        return targets.map(lambda word: sum(1 + ord(character) % 20 for character in word))
    entries = _read_cifu().set_index("Word")["NStrokes"]
    first_counts = entries[entries.index.str.len() == 1].str.partition(",")[0]
    counts = pd.to_numeric(first_counts, errors="coerce").dropna()
    mean_count = counts.mean()
    return targets.map(lambda word: sum(counts.get(character, mean_count) for character in word))


def _read_cifu() -> pd.DataFrame:
    return pd.read_csv(fetch_dataset("cifu")[0], sep="\t", quoting=3, na_filter=False)
