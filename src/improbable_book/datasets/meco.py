"""The Multilingual Eye-movement Corpus (Siegelman et al. 2022), from Opedal et al. (2024)."""

import numpy as np
import pandas as pd

from improbable_book.datasets.downloads import fetch_dataset

# The language of each file, by its stem.
LANGUAGES = {"du": "Dutch", "en": "English", "fi": "Finnish", "ge": "German", "gr": "Greek"}
LANGUAGES |= {"he": "Hebrew", "it": "Italian", "ko": "Korean", "ru": "Russian", "sp": "Spanish"}
LANGUAGES |= {"tr": "Turkish"}


def load_meco() -> dict[str, pd.DataFrame]:
    """Return each language's words, in reading order.

    The columns are `text_id`, `word_index` (from 1, with gaps), `word`, `gaze_duration` (the mean
    in ms over the readers who fixated the word), `zipf_frequency`, and mGPT's released `surprisal`
    in bits, without the boundary correction. Unknown values are NaN.
    """
    paths = [*fetch_dataset("meco_dutch"), *fetch_dataset("meco")]
    tables = {
        LANGUAGES[path.stem]: pd.read_csv(path, keep_default_na=False, na_values=["NA"])
        for path in paths
    }
    return {language: _select_columns(table) for language, table in tables.items()}


def _select_columns(table: pd.DataFrame) -> pd.DataFrame:
    # 0 codes a missing predictor. Where `model_ia` differs, the predictors are a neighbour's.
    predictors = table[["surp", "freq"]]
    predictors = predictors[table["ia"] == table["model_ia"]].where(predictors > 0)
    names = {"trialid": "text_id", "ianum": "word_index", "ia": "word", "gaze_rt": "gaze_duration"}
    words = table[list(names)].rename(columns=names)
    words["zipf_frequency"] = 9 + np.log10(predictors["freq"])
    words["surprisal"] = predictors["surp"]
    return words.sort_values(["text_id", "word_index"], ignore_index=True)
