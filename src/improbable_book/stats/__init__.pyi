from .counting import (
    compute_coverage,
    count_tokens,
    find_vocabulary_size,
    infer_token_unit,
    tokenise_text,
)
from .cross_validation import append_measures, assign_folds, cross_validate
from .linear_test import LinearTest
from .power import compute_minimum_detectable_effect
from .regression import bootstrap_residual_sum_of_squares
from .resampling import (
    bootstrap_pooled_means,
    bootstrap_statistics,
    half_sample_interval,
    percentile_interval,
)
from .sequence_counter import SequenceCounter
from .text_metrics import (
    SelfBleu,
    compute_distinct_n,
    ends_in_repetition,
    ends_in_repetition_by_paper_rule,
    fit_zipf_coefficient,
)

__all__ = [
    "LinearTest",
    "SelfBleu",
    "SequenceCounter",
    "append_measures",
    "assign_folds",
    "bootstrap_pooled_means",
    "bootstrap_residual_sum_of_squares",
    "bootstrap_statistics",
    "compute_coverage",
    "compute_distinct_n",
    "compute_minimum_detectable_effect",
    "count_tokens",
    "cross_validate",
    "ends_in_repetition",
    "ends_in_repetition_by_paper_rule",
    "find_vocabulary_size",
    "fit_zipf_coefficient",
    "half_sample_interval",
    "infer_token_unit",
    "percentile_interval",
    "tokenise_text",
]
