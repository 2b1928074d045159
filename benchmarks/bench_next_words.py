"""Benchmark `next_words` against rescoring the most probable tokens as words with minicons."""

from functools import partial

from bench_scoring import score_tokens_with_minicons
from common import MODELS, Report, load_model_pair, parse_arguments, time_call
from minicons.scorer import IncrementalLMScorer
from transformers import AutoTokenizer

from helpers import next_words
from improbable_book.datasets.vuamc import load_rated_metaphors


def predict_words_with_minicons(baseline, contexts):
    """Return, for each of `contexts`, the 10 most probable words among the top 30 tokens.

    `baseline` is a minicons scorer. Multi-token words are never candidates.
    """
    predictions = []
    for context in contexts:
        distribution = baseline.next_word_distribution(baseline.tokenizer.bos_token + context)[0]
        top_tokens = map(baseline.tokenizer.decode, distribution.topk(30).indices)
        words = [token for token in top_tokens if token[0] == " " and token[1:].isalpha()]
        scores = score_tokens_with_minicons(baseline, [context + word for word in words], 32, True)
        ranked_words = sorted(
            zip((token_scores[-1] for token_scores in scores), words, strict=True), reverse=True
        )
        predictions.append({word[1:] for _, word in ranked_words[:10]})
    return predictions


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, models=MODELS)
    rows = load_rated_metaphors().query("20 < start < 80").sample(20, random_state=0)
    contexts = [row.text[: row.start].rstrip() for row in rows.itertuples()]
    report = Report("next-words", "torch", "minicons")
    for model_name in arguments.models:
        lm, model = load_model_pair(model_name, "float32", arguments)
        baseline = IncrementalLMScorer(
            model, arguments.device, AutoTokenizer.from_pretrained(model_name)
        )
        baseline_seconds, expected = time_call(
            partial(predict_words_with_minicons, baseline, contexts)
        )
        seconds, actual = time_call(partial(next_words, lm, contexts), 2)
        equal_count = sum(row.word in expected[row.context_id] for row in actual.itertuples())
        workload = f"{model_name.split('/')[-1]}: 10 words after each of {len(contexts)} contexts"
        report.add_row(
            workload,
            "minicons",
            baseline_seconds,
            seconds,
            f"{equal_count} of {len(actual)} words equal",
        )
