from .cantonese.adaptation import AdaptationRuns
from .cantonese.catboost_fits import CatBoostExperiment
from .cantonese.count_models import score_with_count_models
from .cantonese.measures import MeasureTables, compute_example_measures, compute_lexical_surprisal
from .cantonese.refit_noise import add_refit_noise, estimate_refit_noise
from .checkpoint_sweep import CheckpointSweep
from .degeneration import ContinuationExperiment
from .english import check_natural_stories, score_corpus
from .metaphors import score_rated_metaphors
from .pile_ngrams import score_with_pile_ngrams
from .study import Study
from .training.small_models import BASE_RECIPE, build_character_tokenizer

__all__ = [
    "BASE_RECIPE",
    "AdaptationRuns",
    "CatBoostExperiment",
    "CheckpointSweep",
    "ContinuationExperiment",
    "MeasureTables",
    "Study",
    "add_refit_noise",
    "build_character_tokenizer",
    "check_natural_stories",
    "compute_example_measures",
    "compute_lexical_surprisal",
    "estimate_refit_noise",
    "score_corpus",
    "score_rated_metaphors",
    "score_with_count_models",
    "score_with_pile_ngrams",
]
