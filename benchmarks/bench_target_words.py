"""Benchmark `find_target_words` against scoring the same candidates in order with minicons."""

import math
from functools import partial
from itertools import batched, islice

from bench_scoring import score_tokens_with_minicons
from common import Report, load_model_pair, parse_arguments, time_call
from minicons.scorer import IncrementalLMScorer
from transformers import AutoTokenizer

from helpers import find_target_words
from helpers.frequency import list_words

OPENING, SURPRISAL_RANGE = "The children were told to leave the", (15, 20)


def find_words_with_minicons(baseline, candidates):
    """Return the first 20 of `candidates` in `SURPRISAL_RANGE`, stopping as soon as they exist."""
    words, opening_length = [], len(baseline.tokenizer.encode(OPENING))
    for batch in batched(candidates, 32):
        texts = [f"{OPENING} {word}" for word in batch]
        token_scores = score_tokens_with_minicons(baseline, texts, 32, True)
        for word, scores in zip(batch, token_scores, strict=True):
            surprisal = -sum(scores[opening_length:]) / math.log(2)
            words += [word] * bool(SURPRISAL_RANGE[0] <= surprisal <= SURPRISAL_RANGE[1])
        if len(words) >= 20:
            break
    return words[:20]


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, models=["openai-community/gpt2"])
    note = "minicons counts only a space as the end of a word, so some of its words differ."
    report = Report("target-words", "torch", "minicons", note=note)
    for model_name in arguments.models:
        lm, model = load_model_pair(model_name, "float32", arguments)
        tokenizer = AutoTokenizer.from_pretrained(model_name)
        baseline = IncrementalLMScorer(model, arguments.device, tokenizer)
        for max_zipf in (5, 3, 2):
            candidates = list(islice(list_words("en", 0, max_zipf), 5000))
            baseline_seconds, expected = time_call(
                partial(find_words_with_minicons, baseline, candidates)
            )
            search = partial(find_target_words, lm, OPENING, SURPRISAL_RANGE, candidates=candidates)
            seconds, actual = time_call(search)
            workload = f"{model_name.split('/')[-1]}: 5,000 candidates from Zipf {max_zipf} down"
            agreement = f"{actual.word.isin(expected).sum()} of {len(actual)} words equal"
            report.add_row(workload, "minicons", baseline_seconds, seconds, agreement)
