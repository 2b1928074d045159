"""Generation, compared with transformers and with exact distributions."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers as tf
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from helpers import Decoding, generate, load_model, score_words
from helpers.errors import UserError
from helpers.lm import fast
from helpers.lm.fast import kernels
from helpers.lm.generation import continuations, search
from helpers.lm.generation.continuations import encode_prompts
from helpers.lm.model import LanguageModel
from helpers.lm.scoring.token_ranks import compute_token_ranks

PROMPTS = ["The town library opens", "a", "She would have to give away a third of", "the book"]
KINDS = [*tiny.MODEL_KINDS, "gpt", "capped", "scaled", "alibi", "recurrent"]
SAMPLER_SETTINGS = [
    {},
    {"temperature": 0.7},
    {"top_k": 5},
    {"top_p": 0.8},
    {"min_p": 0.1},
    {"typical_p": 0.6},
    {"eta": 0.03},
    {"temperature": 1.3, "top_k": 12, "top_p": 0.9, "min_p": 0.02, "typical_p": 0.9, "eta": 0.01},
]
WARPERS = {
    "temperature": tf.TemperatureLogitsWarper,
    "top_k": tf.TopKLogitsWarper,
    "top_p": tf.TopPLogitsWarper,
    "min_p": tf.MinPLogitsWarper,
    "typical_p": tf.TypicalLogitsWarper,
    "eta": tf.EtaLogitsWarper,
}


def compute_transformers_probs(logits, settings):
    for name, value in settings.items():
        logits = WARPERS[name](value)(None, logits)
    return logits.softmax(1)


def generate_with_transformers(lm, prompt, step_count, **options):
    ids = torch.tensor(encode_prompts(lm, [prompt]), device=lm.device)
    eos_ids = lm.vocabulary.end_ids or None
    options |= {"max_new_tokens": step_count, "do_sample": False, "eos_token_id": eos_ids}
    rows = lm.model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **options)
    rows = rows[:, ids.shape[1] :].tolist()
    eos_indices = (
        [n for n, token in enumerate(row) if token in lm.vocabulary.end_ids] for row in rows
    )
    return [
        row[: indices[0] + 1] if indices else row
        for row, indices in zip(rows, eos_indices, strict=True)
    ]


def build_constant_model(logits):
    """Return a model that outputs `logits` at every position, and has no end token."""
    model, tokenizer = tiny.build_model("wordpiece")
    model.set_input_embeddings(torch.nn.Embedding(len(logits), 32))
    model.lm_head = torch.nn.Linear(32, len(logits))
    model.lm_head.weight.data.zero_()
    model.lm_head.bias.data = torch.as_tensor(logits, dtype=torch.float32)
    return LanguageModel(model, tokenizer, "fixed")


@pytest.fixture(scope="module")
def many_eos_lm(get_model_directory):
    """A model with many end tokens, so that texts in a batch end at different times."""
    lm = load_model(get_model_directory("gpt2"), device="cpu")
    lm.vocabulary.end_ids = list(range(0, lm.vocabulary.size, 16))
    return lm


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("beams", [1, 4])
def test_greedy_and_beam_search_match_transformers(get_tiny_lm, kind, beams):
    lm = get_tiny_lm(kind)
    options = {"num_beams": beams, "length_penalty": 0.0} if beams > 1 else {}
    expected = [
        generate_with_transformers(lm, p, 12, use_cache=False, **options)[0] for p in PROMPTS
    ]
    assert generate(lm, PROMPTS, Decoding(0, beams=beams), 12).token_ids.tolist() == expected


@pytest.mark.parametrize("kind", [*tiny.MODEL_KINDS, "scaled"])
def test_common_architectures_support_tree_cache(get_tiny_lm, kind):
    with torch.inference_mode():
        assert fast.get_tree_slot_bytes(get_tiny_lm(kind), 100)


@pytest.mark.parametrize("beams", [1, 2, 16])
def test_sequences_with_early_eos_match_transformers(many_eos_lm, beams):
    prompts = tiny.ENGLISH_TEXT.split(". ")[:10]
    options = {"num_beams": beams, "num_return_sequences": beams, "length_penalty": 0.0}
    expected = [
        generate_with_transformers(many_eos_lm, p, 15, **options if beams > 1 else {})
        for p in prompts
    ]
    decoding = Decoding(0, beams=beams)
    all_beams = generate(many_eos_lm, prompts, decoding, 15, all_beams=True)
    assert all_beams.token_ids.tolist() == sum(expected, [])  # noqa: RUF017
    assert all_beams.token_ids.map(len).nunique() > 2
    assert generate(many_eos_lm, prompts, decoding, 15).token_ids.tolist() == [
        e[0] for e in expected
    ]


@pytest.mark.parametrize("settings", SAMPLER_SETTINGS)
@pytest.mark.parametrize("scale", [0.5, 2.0, 6.0])
def test_truncated_distributions_match_transformers(settings, scale):
    # The seeds are fixed: in about 1 case in 5,000, float32 rounding moves a token at the cutoff.
    for seed in range(40):
        logits = torch.randn(3, 300, generator=torch.Generator().manual_seed(seed)) * scale
        actual = Decoding(**settings).compute_probabilities(logits)
        expected = compute_transformers_probs(logits, settings)
        assert torch.equal(actual > 0, expected > 0)
        assert_allclose(actual, expected, atol=1e-6)


def test_top_p_retains_minimum_number_of_tied_tokens():
    assert (Decoding(top_p=0.499).compute_probabilities(torch.zeros(200)) > 0).sum() == 100


@pytest.mark.parametrize("settings", SAMPLER_SETTINGS)
def test_sampled_token_counts_match_expected_distribution(settings):
    logits = torch.linspace(0, 3.5, 30)[torch.randperm(30, generator=torch.manual_seed(0))]
    samples = generate(
        build_constant_model(logits), [""] * 100, Decoding(**settings), 60, cache=False
    )
    counts = np.bincount(np.concatenate(samples.token_ids), minlength=30)
    expected = compute_transformers_probs(logits[None].double(), settings)[0].numpy()
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], expected[expected > 0] * 6000).pvalue > 0.001


def test_default_decoding_applies_no_truncation():
    assert (
        len(set(generate(build_constant_model([0.0] * 200), [""], max_new_tokens=400).token_ids[0]))
        > 150
    )


def test_top_p_equal_to_cumulative_probability_adds_no_token():
    probabilities = torch.tensor([0.5, 0.3, 0.1, 0.1])
    for logits in (probabilities.log(), probabilities.double().log(), probabilities.log() + 1):
        assert_allclose(
            Decoding(top_p=0.8).compute_probabilities(logits), [0.625, 0.375, 0, 0], atol=1e-6
        )


@pytest.mark.parametrize(
    "settings", [{"top_p": 1e-9}, {"temperature": 1e-6}, {"temperature": 1e-300}, {"top_k": 1}]
)
@pytest.mark.parametrize("beams", [1, 3])
def test_extreme_settings_match_greedy_decoding(get_tiny_lm, settings, beams):
    expected = generate(get_tiny_lm("gpt2"), PROMPTS, Decoding(0), 8)
    actual = generate(
        get_tiny_lm("gpt2"), PROMPTS, Decoding(**settings, beams=beams), 8, all_beams=True
    )
    assert actual.token_ids.tolist() == expected.token_ids.tolist()
    assert_allclose(actual.log_probs.tolist(), expected.log_probs.tolist(), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"temperature": t} for t in (-1, math.nan, math.inf, None)]
    + [{"top_p": p} for p in (0, 1.1, "0.9")]
    + [{"top_k": 0}, {"top_k": 1.5}, {"beams": 0}, {"beams": True}, {"min_p": 2}, {"eta": 0}],
)
def test_decoding_rejects_invalid_settings(settings):
    with pytest.raises(UserError, match=f"{next(iter(settings))} must be"):
        Decoding(**settings)


def test_stochastic_beam_search_samples_without_replacement():
    probs = {
        (a, b): x * y for (a, x), (b, y) in itertools.product(enumerate([0.6, 0.3, 0.1]), repeat=2)
    }
    lm = build_constant_model([math.log(x) for x in (0.6, 0.3, 0.1)] + [-math.inf] * 5)
    samples = generate(lm, [[]] * 4000, Decoding(beams=2), 2, cache=False, all_beams=True)
    texts = samples.token_ids.map(tuple)
    counts = Counter(zip(texts[::2], texts[1::2], strict=True))
    pairs = list(itertools.permutations(probs, 2))
    expected = np.array([4000 * probs[a] * probs[b] / (1 - probs[a]) for a, b in pairs])
    observed = np.array([counts[pair] for pair in pairs])
    assert observed.sum() == 4000
    bins = np.where(expected < 5, 0, np.arange(len(pairs)) + 1)
    observed, expected = (np.bincount(bins, values) for values in (observed, expected))
    assert chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 0.001


def test_top_stochastic_beam_is_independent_of_other_beams(many_eos_lm):
    top_beams = generate(many_eos_lm, PROMPTS * 4, Decoding(beams=8), 20)
    all_beams = generate(many_eos_lm, PROMPTS * 4, Decoding(beams=8), 20, all_beams=True)
    assert len(all_beams) == 8 * len(top_beams)
    assert all_beams.token_ids[::8].tolist() == top_beams.token_ids.tolist()


DECODING_METHODS = [Decoding(0), Decoding(0.8, top_p=0.9), Decoding(0, beams=3), Decoding(beams=3)]


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gpt", "capped", "recurrent"])
@pytest.mark.parametrize("decoding", DECODING_METHODS)
def test_log_probs_match_rescoring(get_tiny_lm, get_reference_scorer, kind, decoding):
    actual, reference = (
        generate(get_tiny_lm(kind), PROMPTS, decoding, 10),
        get_reference_scorer(kind),
    )
    profile = compute_token_ranks(get_tiny_lm(kind), PROMPTS, actual.token_ids)
    assert_allclose(profile.log_prob, np.concatenate(actual.log_probs), atol=2e-4)
    for prompt, row in zip(PROMPTS, actual.itertuples(), strict=True):
        context_ids = reference.tokenize_text(prompt)[0]
        rows = reference.compute_log_probs(context_ids + row.token_ids)[len(context_ids) : -1]
        tempered = (rows / (decoding.temperature or 1)).log_softmax(1)
        assert_allclose(row.log_probs, rows[range(len(rows)), row.token_ids], atol=2e-4)
        assert_allclose(
            row.tempered_log_probs, tempered[range(len(rows)), row.token_ids], atol=3e-4
        )


def test_token_ranks_and_nucleus_sizes_match_reference(get_tiny_lm, get_reference_scorer):
    ids = get_reference_scorer("gpt2").tokenize_text("The town library opens at nine")[0]
    actual = compute_token_ranks(get_tiny_lm("gpt2"), [ids[:2]], [ids[2:]], top_p=0.9)
    rows = get_reference_scorer("gpt2").compute_log_probs(ids)[2:-1].exp()
    is_above = rows > rows[range(len(rows)), ids[2:]][:, None]
    assert actual["rank"].tolist() == (is_above.sum(1) + 1).tolist()
    assert_allclose(actual.mass_above, (rows * is_above).sum(1), atol=1e-4)
    in_nucleus = compute_transformers_probs(rows.log(), {"top_p": 0.9}) > 0
    assert actual.nucleus_size.tolist() == in_nucleus.sum(1).tolist()
    words = score_words(
        get_tiny_lm("gpt2"), ["The town library opens at nine"], "surprisal", "nats", False
    )
    profile = compute_token_ranks(get_tiny_lm("gpt2"), [""], [ids])
    assert words.surprisal.sum() == pytest.approx(-profile.log_prob.sum(), abs=1e-3)


@pytest.mark.parametrize("decoding", DECODING_METHODS)
def test_continuation_is_independent_of_batch(many_eos_lm, decoding):
    def generate_ids(prompts, **options):
        return generate(
            many_eos_lm, prompts, decoding, 20, cache=False, **options
        ).token_ids.tolist()

    batched = generate_ids(PROMPTS)
    assert batched == generate_ids(PROMPTS, batch_size=3) == [generate_ids([p])[0] for p in PROMPTS]
    if decoding.temperature:
        assert batched != generate_ids(PROMPTS, seed=1)
        assert len(set(map(tuple, generate_ids(["a"] * 4)))) > 2


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_decode_continuation_preserves_leading_space(get_tiny_lm, kind):
    lm = get_tiny_lm(kind)
    prefix_ids, full_ids = encode_prompts(lm, ["the", "the book"])
    new_ids = full_ids[len(prefix_ids) :] + lm.vocabulary.end_ids[:1]
    assert continuations.decode_continuation(lm, prefix_ids, new_ids) == " book"


def test_generate_validates_prompts_before_sampling(get_tiny_lm, monkeypatch):
    monkeypatch.setattr(search, "sample_sequences", None)
    with pytest.raises(UserError, match="Prompt 1 has 1,001 tokens"):
        generate(get_tiny_lm("gpt2"), ["a", [5] * 1000], max_new_tokens=24)
    with pytest.raises(UserError, match="no start token"):
        generate(get_tiny_lm("gpt"), [""])
    assert generate(get_tiny_lm("gpt2"), []).empty


def test_interrupted_generation_resumes_from_cache(get_tiny_lm, monkeypatch):
    expected, calls, original = (
        generate(get_tiny_lm("gpt2"), PROMPTS, cache=False),
        [],
        search.sample_sequences,
    )

    def interrupt_third_call(*args):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original(*args)

    monkeypatch.setattr(search, "sample_sequences", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        generate(get_tiny_lm("gpt2"), PROMPTS, batch_size=1)
    resumed = generate(get_tiny_lm("gpt2"), PROMPTS, batch_size=1)
    assert len(calls) == 5
    assert resumed[["text", "token_ids"]].equals(expected[["text", "token_ids"]])


def test_caching_threshold_counts_tokens_of_all_beams(get_tiny_lm, monkeypatch):
    arguments = get_tiny_lm("gpt2"), PROMPTS[:1], Decoding(0, beams=8), 5
    expected = generate(*arguments)
    monkeypatch.setattr(
        search, "run_beam_search", lambda *_, **__: pytest.fail("the search was not cached")
    )
    assert generate(*arguments).equals(expected)


def test_batch_is_halved_on_out_of_memory(get_tiny_lm, monkeypatch):
    expected = generate(get_tiny_lm("gpt2"), PROMPTS, cache=False)
    original = fast.BeamTreeCache.prefill_prompts

    def prefill_with_memory_limit(tree):
        if tree.row_count > 1:
            raise torch.OutOfMemoryError
        return original(tree)

    monkeypatch.setattr(fast.BeamTreeCache, "prefill_prompts", prefill_with_memory_limit)
    assert generate(get_tiny_lm("gpt2"), PROMPTS, cache=False).text.equals(expected.text)


def test_find_top_k_matches_torch():
    values = torch.randn(5, 50257, generator=torch.manual_seed(0))
    values[0, -3:] = torch.tensor([9.0, 8.0, 10.0])
    assert torch.equal(search._find_top_k(values, 17), values.topk(17).indices)


def test_weights_are_hashed_once_for_all_batches(get_tiny_lm, monkeypatch):
    lm, calls, original = get_tiny_lm("gpt2"), [], kernels.hash_tensors
    monkeypatch.setattr(
        kernels, "hash_tensors", lambda tensors: calls.append(1) or original(tensors)
    )
    generate(lm, PROMPTS, max_new_tokens=20, batch_size=1)
    assert len(calls) == 1


def test_keep_ended_adds_best_sequence_with_eos(get_model_directory):
    lm, decoding, step_count = (
        load_model(get_model_directory("gpt2"), device="cpu"),
        Decoding(0, beams=4),
        2,
    )
    prompts = [[n] for n in range(40, 100)]
    lm.vocabulary.end_ids = list(range(0, lm.vocabulary.size, 8))  # so that some beams end
    actual = generate(lm, prompts, decoding, step_count, cache=False, keep_ended=True)
    top_rows = actual.drop_duplicates("prompt_id", ignore_index=True)
    assert top_rows.token_ids.equals(
        generate(lm, prompts, decoding, step_count, cache=False).token_ids
    )

    # A search that stops at a step returns every sequence that has an end token by then.
    ended = pd.concat(
        generate(lm, prompts, decoding, n, cache=False, all_beams=True)
        for n in range(1, step_count + 1)
    )
    ended = ended[[ids[-1] in lm.vocabulary.end_ids for ids in ended.token_ids]]
    best = (
        ended.assign(total=ended.log_probs.map(sum))
        .sort_values("total")
        .groupby("prompt_id")
        .last()
    )
    expected = best.token_ids.combine_first(top_rows.token_ids)
    assert actual.groupby("prompt_id").token_ids.last().tolist() == expected.tolist()
    assert len(top_rows) < len(actual) < 2 * len(top_rows)
