from .load import shorten_model_names
from .scoring.score import PUBLISHED_OPTIONS, get_span_token_ids, score_targets
from .scoring.token_ranks import compute_token_ranks
from .scoring.word_classes import compute_class_surprisal

__all__ = [
    "PUBLISHED_OPTIONS",
    "compute_class_surprisal",
    "compute_token_ranks",
    "get_span_token_ids",
    "score_targets",
    "shorten_model_names",
]
