from .corpora import (
    CORPUS_NAMES,
    load_cantonese_recordings,
    load_corpus,
    load_sample_text,
    load_vietnamese_words,
)
from .english import load_garden_paths, load_graded_cloze, load_story_words, load_ucl_words
from .frequency import OOV_NLF, compute_nlf_human, compute_pile_unigram_surprisal
from .mcfix import count_strokes, load_cantonese_reading
from .papers import load_published_table, load_pythia_ngram_correlations
from .training_text import load_parallel_sentences
from .user_measures import load_user_measures
from .vuamc import load_rated_metaphors

__all__ = [
    "CORPUS_NAMES",
    "OOV_NLF",
    "compute_nlf_human",
    "compute_pile_unigram_surprisal",
    "count_strokes",
    "load_cantonese_reading",
    "load_cantonese_recordings",
    "load_corpus",
    "load_garden_paths",
    "load_graded_cloze",
    "load_parallel_sentences",
    "load_published_table",
    "load_pythia_ngram_correlations",
    "load_rated_metaphors",
    "load_sample_text",
    "load_story_words",
    "load_ucl_words",
    "load_user_measures",
    "load_vietnamese_words",
]
