# %% [markdown]
# # Why does the most probable text loop, and sampled text drift?
#
# A language model gives a distribution over the next token. To get a text out of it, we need a rule
# for choosing: a **decoding method**. The obvious rule is to choose the most probable text. It
# works well for **directed** tasks such as translation and summarising, where the input fixes most
# of what the output must say. In **open-ended** generation, such as going on with a story, countless
# continuations would do, and there the obvious rule fails. The text goes round in circles.
#
# Holtzman, Buys, Du, Forbes and Choi (2020) called this *neural text degeneration*. We follow their
# three questions. Why does maximising fail? Why is it better to sample from part of the
# distribution than from all of it? And which part?
#
# **A loop feeds on itself, since each repetition makes the next more probable, and a sampler soon
# draws from the tail, since many tiny probabilities add up.** That such a draw is what makes a text
# drift is the paper's explanation, which we do not test.
#
# **You will learn** how repetition feeds on itself, why a tail of tiny probabilities matters, and
# to write temperature, top-k and nucleus sampling in a few lines each. Reading takes about 20
# minutes. The chapter downloads a model and no data. Its prompts are model-written, and the
# generated texts are shown as they came.

# %% cellView="form" tags=["remove-cell"]
# @title Set-up: installs the book's package if it is missing
repository = ""  # @param {type:"string"}
commit = "HEAD"  # @param {type:"string"}

import subprocess
import sys
from importlib import invalidate_caches, metadata

if not list(metadata.distributions(name="improbable-words")):
    if not repository:
        raise SystemExit(
            "The book's package is missing. Put its git address in `repository` above."
        )
    address = repository.replace("file:///", "file://localhost/")  # older pips need a host
    packages = [f"improbable-words[chapters] @ git+{address}@{commit}"]
    packages += [f"torch=={torch.version}" for torch in metadata.distributions(name="torch")][:1]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *packages]
    if (result := subprocess.run(pip, capture_output=True, text=True)).returncode:
        raise SystemExit(f"The package could not be installed from {repository}:\n{result.stderr}")
    invalidate_caches()

# %% mystnb={"code_prompt_show": "Show the parameters"} tags=["parameters", "hide-input"]
# A hub id or a directory.
model = "openai-community/gpt2"  # @param {type:"string"}
# The text to continue.
prompt = "My grandmother kept bees, and every spring she"  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# True ignores the cache.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter

chapter = Chapter("decoding", globals())
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from helpers import Decoding, generate, load_model
from helpers.lm import compute_token_ranks
from improbable_book import provenance
from improbable_book.display import (
    COLOURS,
    format_estimate,
    format_signed,
    show_quiz,
    show_sampling_explorer,
    show_table,
)
from improbable_book.stats import compute_distinct_n, half_sample_interval

max_new_tokens = 60
if sample:
    model, max_new_tokens = "EleutherAI/pythia-70m", 4

# %% [markdown]
# ## One prompt, six methods
#
# **Greedy** decoding takes the likeliest token at each step. That need not give the likeliest
# *text*, and there are too many texts to try them all, so **beam search** keeps the best few
# beginnings at each step. **Pure sampling** draws each token with the model's own probability. The
# last three methods sample from a changed distribution, and we build them below. We chose
# the default prompt because it shows the differences clearly.

# %%
lm = load_model(model, device=device)


def generate_texts(prompts, decoding, max_new_tokens=max_new_tokens, **options):
    return generate(lm, prompts, decoding, max_new_tokens, seed, cache=config.cache, **options)


methods = {
    "Greedy": Decoding(temperature=0),
    "Beam search, 16 beams": Decoding(temperature=0, beams=16),
    "Pure sampling": Decoding(),
    "Temperature 0.7": Decoding(temperature=0.7),
    "Top-k, k = 40": Decoding(top_k=40),
    "Nucleus, p = 0.9": Decoding(top_p=0.9),
}
texts = pd.concat(
    {label: generate_texts([prompt], decoding) for label, decoding in methods.items()}
).droplevel(1)
texts["Bits per token"] = [-np.mean(log_probs) / np.log(2) for log_probs in texts.log_probs]

# %% tags=["hide-input"]
display_table = texts.assign(Continuation=texts.text.str.replace(r"\n+", " ¶ ", regex=True))
show_table(display_table[["Continuation", "Bits per token"]], f"{prompt} … (¶ is a new line)", 1)

# %% [markdown]
# The last column is the model's own mean surprisal at the text. If probable meant good, the text
# with the fewest bits would read best. Judge for yourself. The four samplers use the same random
# numbers, so two of them may open alike.
#
# ## Repetition feeds on itself
#
# A transformer can attend to anything that it has read, and it has learnt that what was said once
# may be said again. So we say a phrase over and over, and ask how probable it is each time.

# %%
phrases = ["I don't know.", "The door was open.", "Purple spoons argue quietly."]


def score_repetitions(phrase, repetition_count=8):
    """Return the probability of `phrase` at each of its repetitions after the prompt."""
    token_ids = lm.tokenizer.encode(f" {phrase}", add_special_tokens=False)
    scores = compute_token_ranks(lm, [prompt], [token_ids * repetition_count], cache=config.cache)
    return np.exp(scores.groupby(scores.position // len(token_ids) + 1).log_prob.sum())


phrase_probs = pd.DataFrame({phrase: score_repetitions(phrase) for phrase in phrases})
third_repetition_gain = phrase_probs.iloc[2, 0] - phrase_probs.iloc[1, 0]

# %% tags=["hide-input", "data-feedback"]
fig, ax = plt.subplots()
for phrase, marker, colour in zip(phrases, "os^", ["model", "second model", "extra"], strict=True):
    ax.plot(phrase_probs[phrase], marker + "-", color=COLOURS[colour], label=phrase)
ax.set(xlabel="Time that the phrase is said", ylabel="Probability of the whole phrase", ylim=(0, 1))
ax.legend()
first_probs, last_probs = phrase_probs.iloc[0], phrase_probs.iloc[-1]
odds = float(f"{1 / first_probs.max():.2g}")
chapter.show_figure(
    fig,
    f"The first time, the likeliest phrase has a probability of about 1 in {odds:,.0f}. The "
    f"eighth time, the phrases have {last_probs.min():.2f} to {last_probs.max():.2f}. From the "
    f"second time to the third, the first phrase gains {third_repetition_gain:.2f}.",
    "Line chart of three phrases' probabilities against the number of times they have been said.",
)
chapter.check_claim("Repeating a phrase makes it more probable.", (last_probs > first_probs).all())

# %% [markdown]
# One conjecture, from a blog post that reviews the paper, is that loops begin where the text reaches a
# combination of words that training never covered. Our curves do not test how a loop begins. They do
# show that an everyday phrase feeds on itself just as an unheard-of one does.
#
# Where each repetition makes the next more probable, a method that maximises has no way out. It
# is no help that a beam holds several candidates, if they are nearly the same text. Our prompt was
# chosen for show, so we measure this on a set of twelve.

# %%
prompts = [
    "When the last train had left, the station master",
    "The committee met on Tuesday to discuss",
    "My grandmother kept bees, and every spring she",
    "Scientists studying the deep ocean have found",
    "The best way to learn a language is",
    "It had rained for nine days, and the river",
    "After the match, the coach told reporters that",
    "The recipe is simple, but most people",
    "Nobody in the village could remember when",
    "The new library, which opened last month,",
    "She read the letter twice and then",
    "One problem with living in a big city is",
][: 4 if sample else None]


def generate_beams(prompts):
    decoding = Decoding(temperature=0, beams=16)
    return generate_texts(prompts, decoding, min(max_new_tokens, 20), all_beams=True)


def compute_prefix_overlap(beams):
    """Return the mean length of two beams' common prefix, as a percentage of the longest beam."""
    prefix_lengths = [
        np.equal(first[: len(second)], second[: len(first)]).cumprod().sum()
        for first, second in combinations(beams.token_ids, 2)
    ]
    return 100 * np.mean(prefix_lengths) / beams.token_ids.map(len).max()


beams = generate_beams([prompt])
overlaps = generate_beams(prompts).groupby("prompt_id").apply(compute_prefix_overlap).to_numpy()
mean_overlap = half_sample_interval(
    lambda indices: {"overlap": overlaps[indices].mean()}, len(overlaps), 500, seed
).iloc[0]

# %% tags=["hide-input"]
display_table = beams.text.str.replace("\n", "¶").to_frame("Beam")
has_end_token = [token_ids[-1] in lm.vocabulary.end_ids for token_ids in beams.token_ids]
display_table.loc[has_end_token, "Beam"] += " (ends)"
display_table["Log-probability"] = beams.log_probs.map(sum)
show_table(display_table[:8], "The best 8 of 16 beams, in nats.", index=False)
chapter.show_text(f"""Two of these beams share, on average, the first
    {compute_prefix_overlap(beams):.0f}% of their tokens. Over the {len(prompts)} prompts, that
    figure is {format_estimate(mean_overlap, 0)}.""")

# %% [markdown]
# ## Is it the search, or the objective?
#
# Beam search is approximate. Perhaps there is a good text that is even more probable, and the
# search misses it. If so, wider beams should find texts that are more probable *and* repeat less.
# We measure repetition as the share of a text's four-token sequences that have occurred in it before.


# %%
def compute_repetition_rate(token_ids):
    return 1 - compute_distinct_n([token_ids])[3] if len(token_ids) >= 4 else 0


beam_widths = [1, 2, 4, 16]
beam_texts = pd.concat(
    {width: generate_texts(prompts, Decoding(temperature=0, beams=width)) for width in beam_widths}
)
log_probs = beam_texts.log_probs.map(sum).unstack(0)  # a row per prompt, a column per width
repetition_rates = beam_texts.token_ids.map(compute_repetition_rate).unstack(0)

differences = pd.DataFrame(
    {
        "log_prob": log_probs[16] - log_probs[1],
        "repetition": 100 * (repetition_rates[16] - repetition_rates[1]),
    }
)
gains = half_sample_interval(
    lambda indices: dict(differences.iloc[indices].mean()), len(differences), 500, seed
)
early_end_count = sum(ids[-1] in lm.vocabulary.end_ids for ids in beam_texts.token_ids[16])

# %% tags=["hide-input", "data-beam_width"]
fig, axes = plt.subplots(1, 2)
for ax, values in zip(axes, [log_probs, 100 * repetition_rates], strict=True):
    ax.plot(values.T.to_numpy(), color=COLOURS["model"], alpha=0.2)
    ax.plot(values.mean().to_numpy(), "o-", color=COLOURS["model"], linewidth=2.5)
    ax.set(xlabel="Beams", xticks=range(len(beam_widths)), xticklabels=beam_widths)
axes[0].set(ylabel="Log-probability of the text (nats)")
axes[1].set(ylabel="Repeated 4-grams (%)")
mean_log_probs, mean_rates = log_probs.mean(), repetition_rates.mean()
chapter.show_figure(
    fig,
    f"From 1 beam to 16, the mean log-probability goes from {format_signed(mean_log_probs[1], 0)} "
    f"to {format_signed(mean_log_probs[16], 0)} nats, and repetition from {mean_rates[1]:.0%} to "
    f"{mean_rates[16]:.0%}. Thin lines are single prompts.",
    "Two line charts against beam width: the text's log-probability, and its share of repeats.",
)
chapter.show_text(
    f"""Sixteen beams gain {format_estimate(gains.loc["log_prob"], 0)} nats over greedy decoding (a
    95% interval over prompts). **A better search found more probable texts, but did not cure their
    repetition.** On these prompts it rose, from {mean_rates[1]:.0%} to {mean_rates[16]:.0%}. That suggests
    that the fault lies in maximising probability, and not in the search.""",
    holds=gains.low["log_prob"] > 0 and gains.estimate["repetition"] > 0,
)
chapter.show_text(
    f"""The rise is {format_estimate(gains.loc["repetition"], 0)} percentage points. With so few
    prompts the interval includes zero, so other prompts might show no rise, but a large fall is
    unlikely. A search can also raise a text's probability by ending it early: {early_end_count} of
    these {len(prompts)} texts end before the limit.""",
    holds=-10 < gains.low["repetition"] < 0,
)

# %% [markdown]
# Why is human text not the most probable text? One answer is Grice's: people try to be informative,
# and leave out what goes without saying. A text in which every word is the expected one tells the
# reader nothing. So we should not maximise. We should sample.
#
# ## The tail
#
# Sampling avoids loops, but it wanders. Each token in the tail of the distribution is very
# improbable, and the model has seen too little to rank such tokens well. But, as
# [Part I](zipf_coverage.ipynb) showed, there are very many of them. One bad draw becomes context
# for all that follows.
#
# Call everything outside the 40 likeliest tokens the tail. If it has mass $\varepsilon$ at each
# step, the chance of drawing from it at least once in $n$ steps is $1 - (1 - \varepsilon)^n$.

# %%
sampling_prompts = prompts * (1 if sample else 4)
samples = generate_texts(sampling_prompts, Decoding(), min(max_new_tokens, 30))
token_ranks = compute_token_ranks(lm, sampling_prompts, samples.token_ids, cache=config.cache)
token_ranks["in_tail"] = token_ranks["rank"] > 40  # true with a probability equal to the tail mass
counts = token_ranks.groupby("prompt_id").in_tail.agg(in_tail="sum", total="size")
tail_mass = half_sample_interval(
    lambda indices: {"mass": counts.in_tail[indices].sum() / counts.total[indices].sum()},
    len(counts),
    seed=seed,
).loc["mass"]

# %% tags=["hide-input", "data-tail"]
steps = np.arange(1, token_ranks.position.max() + 2)
first_tail_steps = token_ranks[token_ranks.in_tail].groupby("prompt_id").position.min() + 1
observed = [(first_tail_steps <= step).sum() / len(samples) for step in steps]
predicted = 1 - (1 - tail_mass.estimate) ** steps
fig, ax = plt.subplots()
ax.plot(steps, predicted, "--", color="black", label="If every step had the mean mass")
ax.plot(
    steps, observed, "o", color=COLOURS["model"], ms=4, label=f"Observed in {len(samples)} samples"
)
ax.set(xlabel="Tokens generated", ylabel="Chance of a draw from the tail so far", ylim=(0, 1.03))
ax.legend()
chapter.show_figure(
    fig,
    f"The tail's mean mass is {format_estimate(tail_mass, 2)}. At that rate, the chance of meeting "
    f"it within 20 tokens is {1 - (1 - tail_mass.estimate) ** 20:.1%}.",
    "The chance of having drawn a tail token against text length, predicted and observed.",
)
chapter.check_claim("Pure sampling soon draws from the tail.", 1 - (1 - tail_mass.low) ** 20 > 0.5)
chapter.show_text(f"""The blog post quotes a tail mass of 0.31, without saying where the tail
    begins, so ours cannot be compared with it. That mass would give {1 - 0.69**20:.2%} within 20
    steps, where the post prints 99.96%.""")

# %% [markdown]
# ## Three ways to tame the tail
#
# **Temperature** divides the logits by $t$ before the softmax. As $t$ falls to 0 this becomes greedy
# decoding, and as $t$ grows it tends to a uniform choice. A $t$ below 1 thins the tail without
# removing it, and it also shifts the head towards the most frequent words.


# %%
@torch.no_grad()
def compute_next_logits(context):
    start_ids = [] if lm.vocabulary.start_id is None else [lm.vocabulary.start_id]
    token_ids = start_ids + lm.tokenizer.encode(context, add_special_tokens=False)
    return lm.model(torch.tensor([token_ids], device=lm.device)).logits[0, -1].cpu().double()


def apply_temperature(logits, t):
    return (logits / t).softmax(0)


# %% [markdown]
# **Top-k** sampling keeps the $k$ likeliest tokens, and shares the probability out among them.


# %%
def apply_top_k(logits, k):
    return logits.masked_fill(logits < logits.topk(k).values[-1], -torch.inf).softmax(0)


# %% [markdown]
# But no one $k$ suits every context. Where many words would do, it cuts good ones. Where only one
# will do, it keeps bad ones. **Nucleus** or **top-p** sampling fixes the *mass* instead: it keeps the
# fewest tokens whose probabilities add up to $p$.


# %%
def apply_top_p(logits, p):
    sorted_probs = logits.softmax(0).sort(descending=True).values
    return apply_top_k(logits, k=int((sorted_probs.cumsum(0) < p).sum()) + 1)


logits = compute_next_logits(prompt)
assert torch.allclose(
    apply_temperature(logits, 0.7), Decoding(temperature=0.7).compute_probabilities(logits)
)
assert torch.allclose(apply_top_k(logits, 40), Decoding(top_k=40).compute_probabilities(logits))
assert torch.allclose(
    apply_top_p(logits, 0.9), Decoding(top_p=0.9).compute_probabilities(logits), atol=1e-3
)

# %% [markdown]
# Try them on real distributions. Set $k$ to 10 with top-p off, and switch between the contexts.
# Then switch $k$ off and set $p$ to 0.9.

# %% tags=["hide-input"]
contexts = ["She opened the box and found a", "Thank you very", "He poured himself a cup of"]
distributions = []
for context in contexts:
    sorted_logits, token_ids = compute_next_logits(context).sort(descending=True)
    tokens = [lm.tokenizer.decode(i).replace(" ", "·").replace("\n", "¶") for i in token_ids[:15]]
    distributions.append({"context": context, "tokens": tokens, "logits": sorted_logits.tolist()})
show_sampling_explorer(distributions)

nucleus_sizes = [
    int((apply_top_p(compute_next_logits(context), 0.9) > 0).sum()) for context in contexts
]
chapter.show_text(
    f"""At $p = 0.9$ the nucleus holds {nucleus_sizes[0]:,}, {nucleus_sizes[1]:,} and
    {nucleus_sizes[2]:,} tokens in the three contexts. That is the whole idea: $k$ follows the
    model's confidence.""",
    holds=max(nucleus_sizes) > 10 * min(nucleus_sizes),
)

# %% [markdown]
# ## Three things to remember
#
# 1. In open-ended generation, the most probable text is not good text. A better search does not
#    help, because it is the goal that is wrong.
# 2. A tail that is unlikely at each step is all but certain within a sentence or two.
# 3. Temperature reshapes the distribution. Top-k cuts it at a fixed rank, and nucleus sampling at a
#    fixed mass.
#
# ## Limits
#
# - These are a dozen prompts and one small model. We also took it on trust that the tail is
#   unreliable. The [next chapter](degeneration.ipynb) measures the methods against human text.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Beam search with 16 beams gives a text that loops. What would 160 beams most likely give?",
    1,
    [
        (
            "A text that does not loop.",
            "The search is not at fault. Loops really are very probable under the model.",
        ),
        (
            "A text that is at least as probable, and no better.",
            "A wider search gets closer to the most probable text, which is not what people write.",
        ),
        ("A random sample.", "Beam search draws nothing at random, however wide it is."),
    ],
)
show_quiz(
    "The model gives one token a probability of 0.95. How many tokens can nucleus sampling at p = 0.9 draw?",
    0,
    [
        (
            "One.",
            "That token alone reaches the mass, so the rest are cut. Top-k at 40 would keep 39 more.",
        ),
        (
            "Nine tenths of the vocabulary.",
            "The nucleus holds a share of the probability, and not of the tokens.",
        ),
        (
            "None, since 0.95 is above 0.9.",
            "It keeps the fewest tokens that reach p, which is always at least one.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Tokens have probabilities 0.5, 0.3, 0.1 and 0.1. What does nucleus sampling with $p = 0.8$
# draw from? And at temperature 2, applied first?
#
# <details><summary>Solution</summary>
#
# Two tokens, with probabilities 0.625 and 0.375. The higher temperature flattens the distribution,
# so three tokens are needed to reach the same mass.
#
# ```python
# toy_logits = torch.tensor([0.5, 0.3, 0.1, 0.1]).log()
# assert (Decoding(top_p=0.8).compute_probabilities(toy_logits) > 0).sum() == 2
# assert (Decoding(temperature=2, top_p=0.8).compute_probabilities(toy_logits) > 0).sum() == 3
# ```
#
# </details>
#
# **2.** **Min-p** sampling keeps each token that is at least some fraction as probable as the best.
# Write it, and check it against the helper.
#
# <details><summary>Solution</summary>
#
# A ratio of probabilities is a difference of logits.
#
# ```python
# def apply_min_p(logits, fraction):
#     return logits.masked_fill(logits < logits.max() + np.log(fraction), -torch.inf).softmax(0)
#
#
# assert torch.allclose(apply_min_p(logits, 0.1), Decoding(min_p=0.1).compute_probabilities(logits))
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
provenance.record_source(
    "quoted", "a tail mass of 0.31", "a blog post on arXiv:1904.09751, first version"
)
model_name = Path(model).name
provenance.report_findings(f"{model_name}, one phrase", {"feedback": third_repetition_gain})
provenance.report_findings(
    f"{model_name}, 16 beams of {len(prompts)} prompts", {"shared": mean_overlap}
)
provenance.report_findings(
    f"{model_name}, {len(prompts)} prompts", {"repetition_with_beams": gains.loc["repetition"]}
)
provenance.report_findings(
    f"{model_name}, {len(samples)} samples, past rank 40",
    {"tail": tail_mass, "tail_in_20": 100 * (1 - (1 - tail_mass) ** 20)},
)
provenance.report_findings("arithmetic", {"arithmetic": 100 * (1 - 0.69**20)})
width_table = pd.DataFrame(
    {"log_prob": log_probs.mean(), "repeated_4grams": repetition_rates.mean()}
)
chapter.finish(
    feedback=phrase_probs.rename_axis("time"),
    beam_width=width_table.rename_axis("beams"),
    tail=tail_mass.to_frame().T,
)
