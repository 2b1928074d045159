from .analysis.check import confound_check
from .analysis.conditions import compare_conditions
from .analysis.models import compare_models
from .lm.generation.continuations import generate
from .lm.generation.decoding import Decoding
from .lm.load import load_model
from .lm.scoring.next_words import next_words
from .lm.scoring.score import score_spans, score_texts, score_words
from .tables.reading import read_table
from .tables.score_table import score_table
from .tables.target_words import find_target_words

__all__ = [
    "Decoding",
    "compare_conditions",
    "compare_models",
    "confound_check",
    "find_target_words",
    "generate",
    "load_model",
    "next_words",
    "read_table",
    "score_spans",
    "score_table",
    "score_texts",
    "score_words",
]
