# %% [markdown]
# # Which decoding method writes most like people?
#
# The [last chapter](decoding.ipynb) showed single texts going wrong. To compare methods we need
# many texts and a yardstick. Holtzman, Buys, Du, Forbes and Choi (2020) chose human writing: give
# the model the start of a real document, and ask whether its continuations have the *statistics* of
# the real ones. The best method is not the one with the most probable text, but the one closest to
# people.
#
# We repeat their main table with their model, GPT-2 Large. Then we take up two doubts that a
# blog post on the paper raised: was top-k sampling given a fair comparison, and does sampling only
# postpone repetition?
#
# **Sampling with a mild cut of the tail comes closest to people, and by these measures it matters
# more how much you cut than which rule you cut by.**
#
# **You will learn** four measures of generated text and how sample size bends them, and to compare
# methods at equal perplexity. Reading takes about 30 minutes. The chapter downloads two tokenizers
# and 5 MB of data. Generating its texts takes over an hour on two cores, so they are stored runs.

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
# A hub id or a directory. The paper's first version used "openai-community/openai-gpt".
model = "openai-community/gpt2-large"  # @param {type:"string"}
# The prompts: "webtext", the first version's "writingprompts", or your own file.
# "paragraphs" is WebText under the authors' protocol, with their prompts and their rule for beams.
dataset = "webtext"  # @param {type:"string"}
# The encoding of your own file.
encoding = "utf-8"  # @param {type:"string"}
# How many prompts to use. The two beam methods take a quarter of them.
n_prompts = 200  # @param {type:"integer"}
# The model for the experiments beyond the paper.
sweep_model = "openai-community/gpt2"  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# True ignores stored runs and the cache.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter
from improbable_book.parameters import make_integer_rule

chapter = Chapter("degeneration", globals(), n_prompts=make_integer_rule(16, 1000))
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

from helpers import Decoding
from improbable_book import provenance
from improbable_book.datasets import load_published_table
from improbable_book.display import (
    COLOURS,
    draw_dot_plot,
    format_estimate,
    show_interval_table,
    show_quiz,
    show_table,
)
from improbable_book.experiments import ContinuationExperiment
from improbable_book.stats import (
    SelfBleu,
    compute_distinct_n,
    compute_minimum_detectable_effect,
    ends_in_repetition,
    ends_in_repetition_by_paper_rule,
    find_vocabulary_size,
    fit_zipf_coefficient,
    half_sample_interval,
)

GPT, GPT2_LARGE = "openai-community/openai-gpt", "openai-community/gpt2-large"
max_new_tokens, long_length = 200, 900
protocol_prompt_count, sweep_prompt_count, long_text_count = 200, 100, 40
if sample:
    model = sweep_model = GPT = GPT2_LARGE = "EleutherAI/pythia-70m"
    max_new_tokens, long_length = 4, 13
    n_prompts, protocol_prompt_count, sweep_prompt_count, long_text_count = 16, 8, 4, 4
chapter.set_input_file(None if dataset in ("webtext", "paragraphs", "writingprompts") else dataset)

# %% [markdown]
# ## The texts
#
# WebText, GPT-2's own test data, gives prompts of 40 tokens. WritingPrompts gives the first five
# sentences of a story, at most 200 tokens. A text ends at 200 new tokens or at the end-of-text
# token, and short texts are kept.
#
# `dataset` may also be a file of your own, with a prompt on each line, or with a column `prompt` and
# perhaps a column `continuation`. Without continuations, the methods are compared only with each other.

# %%
methods = {
    "Greedy": Decoding(temperature=0),
    "Beam, b=16": Decoding(temperature=0, beams=16),
    "Stochastic Beam, b=16": Decoding(beams=16),
    "Pure Sampling": Decoding(),
    "Sampling, t=0.9": Decoding(temperature=0.9),
    "Top-k=40": Decoding(top_k=40),
    "Top-k=640": Decoding(top_k=640),
    "Top-k=40, t=0.7": Decoding(top_k=40, temperature=0.7),
    "Nucleus p=0.95": Decoding(top_p=0.95),
}
experiment = ContinuationExperiment(
    config, model, dataset, n_prompts, max_new_tokens, seed, device, encoding
)
setting = f"{experiment.model_name} on {Path(dataset).name}"

texts = {}
if experiment.has_human_texts:
    human_scores = experiment.score_human_tokens()
    texts["Human"] = experiment.collect_human_texts(human_scores)
for label, decoding in methods.items():
    prompt_count = max(experiment.prompt_count // 4, 4) if decoding.beams > 1 else None
    rows = experiment.generate_texts(label, decoding, prompt_count)
    # Under the authors' protocol a prompt may have a second row, which their rule selects.
    texts[label] = rows.drop_duplicates("prompt_id", keep="last", ignore_index=True)

# %% [markdown]
# Here is what we will be measuring. We chose this prompt because greedy decoding loops on it, and pure
# sampling drifts. Each text is cut short.

# %% tags=["hide-input"]
prompt_index = min(4, experiment.prompt_count - 1)
excerpt_lengths = {"Human": 18, "Greedy": 90, "Pure Sampling": 50, "Nucleus p=0.95": 50}
excerpt_ids = {"Prompt's end": experiment.token_ids.prompt[prompt_index][-18:]}
excerpt_ids |= {
    label: texts[label].token_ids[prompt_index][:length]
    for label, length in excerpt_lengths.items()
    if label in texts
}
excerpts = pd.Series(
    {label: experiment.tokenizer.decode(list(ids)) for label, ids in excerpt_ids.items()}
)
attribution = " The prompt and the human text are quoted from that data set."
show_table(
    (excerpts.str.replace(r"\n+", " ¶ ", regex=True) + " …").to_frame("Text"),
    f"{setting}. ¶ is a new line." + ("" if experiment.is_user_dataset else attribution),
)

# %% [markdown]
# ## Human text is not probable text
#
# We give the model a human continuation, and read off the probability of each token.


# %%
def flatten_column(column):
    return np.concatenate(column.tolist())


beam_texts = texts["Beam, b=16"]
median_probs = {
    label: np.exp(np.median(flatten_column(rows.log_probs))) for label, rows in texts.items()
}

# %% tags=["hide-input"]
if experiment.has_human_texts:
    text_index = beam_texts.token_ids.map(len).idxmax()  # the first of the longest texts
    fig, axes = plt.subplots(2, 1, sharex=True)
    for ax, label, colour in zip(axes, ["Human", "Beam, b=16"], ["human", "model"], strict=True):
        ax.plot(np.exp(texts[label].log_probs[text_index]), color=COLOURS[colour], linewidth=1)
        ax.set(ylabel="Probability", ylim=(-0.03, 1.03))
        ax.set_title(label, loc="left")
    axes[1].set(xlabel="Token of the continuation")
    human_median, beam_median = median_probs["Human"], median_probs["Beam, b=16"]
    chapter.show_figure(
        fig,
        f"Two continuations of one prompt under {experiment.model_name}. Over all texts, the "
        f"median token has probability {human_median:.2f} for people and {beam_median:.2f} for "
        f"beam search, a gap of {beam_median - human_median:.2f}.",
        "Two line charts of each token's probability along a text, for a person and for beam search.",
    )
    chapter.check_claim("Human text is not probable text.", human_median < beam_median)
else:
    chapter.show_text(
        "Your prompts have no continuations, so this section's figures of human text are left out."
    )

# %% [markdown]
# People keep leaving the likely path and coming back to it. How many tokens must a sampler keep if
# it is to follow them? For each human token we can find the smallest $k$, and the smallest $p$,
# that would not have cut it.


# %% tags=["hide-input"]
def plot_token_coverage(scores, setting, fold=""):
    fig, (left, right) = plt.subplots(1, 2, sharey=True)
    percentiles = 100 * np.arange(1, len(scores) + 1) / len(scores)
    left.semilogx(np.sort(scores["rank"]), percentiles, color=COLOURS["human"])
    right.plot(
        np.sort(scores.mass_above), percentiles, color=COLOURS["human"], label="Human tokens"
    )
    right.plot([0, 1], [0, 100], "--", color="black", label="p itself")
    left.set(xlabel="k", ylabel="Human tokens kept (%)")
    right.set(xlabel="p")
    right.legend(loc="lower right")
    top_k_coverage = (scores["rank"] <= 40).mean()
    nucleus_coverage = (scores.mass_above < 0.95).mean()
    chapter.show_figure(
        fig,
        f"{setting}. Top-k at 40 keeps {top_k_coverage:.0%} of human tokens, and the nucleus at "
        f"0.95 keeps {nucleus_coverage:.0%}. To keep as many, top-k needs k = "
        f"{scores['rank'].quantile(nucleus_coverage):,.0f} at every step; the median nucleus has "
        f"{scores.nucleus_size.median():,.0f} tokens, and the mean "
        f"{scores.nucleus_size.mean():,.0f}.",
        "Two curves of the share of human tokens kept, against k on a log axis and against p.",
        fold=fold,
    )


if experiment.has_human_texts:
    plot_token_coverage(human_scores, setting)

# %% [markdown]
# A well-calibrated model keeps at least a share $p$ of human tokens in its nucleus, so $p$ has a
# meaning that $k$ lacks. To do that, the nucleus changes size from token to token.


# %% tags=["hide-input"]
def plot_nucleus_size(scores, setting, fold=""):
    fig, ax = plt.subplots(figsize=(6.4, 2.6))
    ax.semilogy(
        scores.query("prompt_id == 0").nucleus_size.to_numpy(), color=COLOURS["model"], lw=1
    )
    ax.set(xlabel="Token of a human continuation", ylabel="Tokens in the nucleus")
    low, high = scores.nucleus_size.quantile([0.1, 0.9])
    chapter.show_figure(
        fig,
        f"{setting}, p = 0.95. Over all texts, the nucleus's size runs from {low:,.0f} at the 10th "
        f"percentile to {high:,.0f} at the 90th.",
        "Line chart of the nucleus's size along one text, on a logarithmic axis.",
        fold=fold,
    )


if experiment.has_human_texts:
    plot_nucleus_size(human_scores, setting)

# %% [markdown]
# ### The first version's set-up
#
# The paper's first version used the original GPT on WritingPrompts. Here are the same figures for it.

# %%
gpt_experiment = ContinuationExperiment(
    config, GPT, "writingprompts", sweep_prompt_count, max_new_tokens, seed, device, encoding
)
gpt_scores = gpt_experiment.score_human_tokens()
nucleus_coverage = (gpt_scores.mass_above < 0.95).mean()
k_over_nucleus = gpt_scores["rank"].quantile(nucleus_coverage) / gpt_scores.nucleus_size.mean()

# %% tags=["hide-input"]
gpt_setting = f"{gpt_experiment.model_name} on writingprompts"
plot_token_coverage(gpt_scores, gpt_setting, "The human tokens that each cut keeps")
plot_nucleus_size(gpt_scores, gpt_setting, "The size of the nucleus")
chapter.show_text(f"""Its median human token has probability
    {np.exp(gpt_scores.log_prob.median()):.2f}. To keep as many human tokens as the nucleus does,
    top-k needs {k_over_nucleus:.2f} times the nucleus's mean size. To repeat the whole chapter in
    this set-up, pass `model="{GPT}"` and `dataset="writingprompts"`.""")

# %% [markdown]
# ## Which words get used?
#
# [Part I](zipf_coverage.ipynb) asked how much of a text its top $K$ types cover. A method that cuts
# the tail should need fewer types than people do. Texts of different sizes cannot be compared in
# this way, so each method gives the same number of tokens. **Distinct-n** is the share of $n$-token
# sequences that are different from each other.


# %%
def truncate_texts(texts, token_count):
    """Return the leading `texts`, cut off after `token_count` tokens in total."""
    lengths = texts.map(len)
    limits = token_count - (lengths.cumsum() - lengths)
    return [ids[:limit] for ids, limit in zip(texts, limits, strict=True) if limit > 0]


full_texts = {label: rows.token_ids for label, rows in texts.items() if "Beam" not in label}
token_count = min(len(flatten_column(ids)) for ids in full_texts.values())
truncated_texts = {label: truncate_texts(ids, token_count) for label, ids in full_texts.items()}
counts = {
    label: pd.Series(np.concatenate(ids)).value_counts() for label, ids in truncated_texts.items()
}
diversity = pd.DataFrame({label: compute_distinct_n(ids) for label, ids in truncated_texts.items()})
diversity = 100 * diversity.T.set_axis([f"Distinct-{n} (%)" for n in range(1, 5)], axis=1)
diversity["K for 90%"] = [find_vocabulary_size(counts[label], 0.9) for label in diversity.index]
size_for_90 = diversity["K for 90%"]
temperature_ratio = size_for_90["Sampling, t=0.9"] / size_for_90["Pure Sampling"]

# %% tags=["hide-input", "data-variety"]
styles = {
    "Human": ("human", "-"),
    "Pure Sampling": ("extra", "--"),
    "Nucleus p=0.95": ("model", "-."),
    "Top-k=40": ("second model", "--"),
    "Greedy": ("contrast", ":"),
}
fig, (left, right) = plt.subplots(1, 2)
for label, (colour, line_style) in styles.items():
    if label not in counts:
        continue
    ranks = np.arange(1, len(counts[label]) + 1)
    style = {"color": COLOURS[colour], "ls": line_style}
    left.loglog(ranks, counts[label], label=label, **style)
    right.semilogx(ranks, 100 * counts[label].cumsum() / token_count, **style)
left.set(xlabel="Rank", ylabel="Count (tokens)")
right.set(xlabel="Vocabulary size K (types)", ylabel="Token coverage (%)")
fig.legend(loc="outside upper center", ncols=3)
chapter.show_figure(
    fig,
    f"To cover 90% of {token_count:,} tokens takes {size_for_90['Pure Sampling']:,} types for pure "
    f"sampling, {size_for_90['Nucleus p=0.95']:,} for nucleus sampling and "
    f"{size_for_90['Greedy']:,} for greedy decoding. A temperature of 0.9 needs "
    f"{temperature_ratio:.2f} times as many as pure sampling.",
    "Rank-frequency curves and coverage curves, one for each source of text.",
)
show_table(
    diversity,
    f"Variety in {token_count:,} tokens. The beam methods have too few texts to join in.",
    1,
    fold="Variety, for every method",
)

# %% [markdown]
# ## The paper's table
#
# All four measures are over token ids.
#
# - **Perplexity** is the exponential of the mean surprisal of the new tokens, under the unmodified
#   model. Too low is as bad as too high.
# - **Self-BLEU** is how much a text's sequences of one to four tokens recur in the *other* texts.
#   Lower is more diverse.
# - The **Zipf coefficient** is minus the slope of the log-log plot above, over the top 5,000 types.
# - **Repetition** is the share of texts that end in a loop.
#
# Self-BLEU is easiest to see with two texts, *the cat sat on the mat* and *the cat sat on a log*.
# Of the first one's 6 words, the second can match 4, since it has only one *the*. It matches 3 of
# the 5 pairs, 2 of the 4 triples and 1 of the 3 runs of four. The score is the geometric mean of
# those four shares.

# %%
example_texts = [text.split() for text in ["the cat sat on the mat", "the cat sat on a log"]]
example_ids = pd.factorize(np.ravel(example_texts))[0].reshape(2, -1)
expected_bleu = (4 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** (1 / 4)
assert np.isclose(SelfBleu(example_ids).compute_scores()[0], expected_bleu)
print(f"{expected_bleu:.2f}")

# %% [markdown]
# Now we take all four measures, for every method.


# %%
def make_scorer(rows):
    """Return a function from indices of `rows` to those texts' three continuous metrics."""
    token_ids = list(map(np.array, rows.token_ids))
    log_probs = list(map(np.array, rows.log_probs))
    self_bleu = SelfBleu(token_ids)

    def score_texts(indices):
        return {
            "Perplexity": np.exp(-np.concatenate([log_probs[i] for i in indices]).mean()),
            "Self-BLEU4": self_bleu.compute_mean_score(indices),
            "Zipf": fit_zipf_coefficient(np.concatenate([token_ids[i] for i in indices])),
        }

    return score_texts


def estimate_percentage(flags):
    low, high = proportion_confint(flags.sum(), len(flags), method="wilson")
    return pd.Series({"estimate": flags.mean(), "low": low, "high": high}) * 100


def detect_loops(rows, tokenizer, rule=ends_in_repetition):
    end_id = tokenizer.eos_token_id
    return rows.token_ids.map(lambda ids: rule([token for token in ids if token != end_id]))


def evaluate_texts(rows, tokenizer):
    metrics = half_sample_interval(make_scorer(rows), len(rows), seed=seed)
    metrics.loc["Repetition (%)"] = estimate_percentage(detect_loops(rows, tokenizer))
    return metrics


text_sets = {}
if experiment.has_human_texts:
    text_sets["Human"] = texts["Human"]
    text_sets[f"Human, {len(beam_texts)} texts"] = texts["Human"][: len(beam_texts)]
text_sets |= texts
metrics = pd.concat(
    {label: evaluate_texts(rows, experiment.tokenizer) for label, rows in text_sets.items()},
    names=["method", "measure"],
)
estimates = metrics.estimate.unstack().loc[list(text_sets)]

paper_metrics = load_published_table("degeneration").set_index("method")
paper_metrics.columns = ["Perplexity", "Self-BLEU4", "Zipf", "Repetition (%)", "HUSE"]

# %% [markdown]
# The intervals come from random halves of the texts. The usual bootstrap would not do: it draws some
# texts twice, and a text's twin is a perfect match for Self-BLEU. Repetition has a Wilson interval.

# %% tags=["hide-input", "data-table"]
metric_digits = {"Perplexity": 2, "Self-BLEU4": 3, "Zipf": 2, "Repetition (%)": 1}
fig, axes = plt.subplots(1, 4, sharey=True, figsize=(7, 4))
colours = [COLOURS["model" if label in methods else "human"] for label in text_sets]
for ax, metric in zip(axes, metric_digits, strict=True):
    if experiment.has_human_texts:
        ax.axvline(estimates.loc["Human", metric], color=COLOURS["human"], linewidth=0.6)
    draw_dot_plot(ax, metrics.xs(metric, level="measure"), colours)
    paper_values = paper_metrics[metric].reindex(list(text_sets))
    ax.plot(paper_values, range(len(paper_values)), "x", color=COLOURS["published"], ms=5)
    ax.set(xlabel=metric.replace(" (", "\n("))
chapter.show_figure(
    fig,
    f"Dots are ours, for {setting}. The green line is the human value to aim for. Crosses are the "
    "paper's, for GPT-2 Large on 5,000 WebText prompts.",
    "Four dot plots with intervals, one for each measure, with a row for each decoding method.",
)
display_table = pd.DataFrame({"Texts": {label: len(rows) for label, rows in text_sets.items()}})
for metric, digits in metric_digits.items():
    intervals = metrics.xs(metric, level="measure")
    display_table[metric] = intervals.apply(format_estimate, axis=1, digits=digits)
show_table(display_table, f"Ours: {setting}.", fold="The figure's values")
show_table(
    paper_metrics,
    "Quoted: the paper's Table 1. HUSE scores how hard a method's texts are to tell from people's, "
    "and needs human raters.",
    fold="The paper's table",
)
if experiment.has_human_texts:
    distances = np.log(estimates.Perplexity[list(methods)] / estimates.Perplexity["Human"]).abs()
    chapter.show_text(
        """**Nucleus sampling and top-k at 640 come closest to the human perplexity**, as they do in
        the paper.""",
        holds=set(distances.nsmallest(2).index) == {"Nucleus p=0.95", "Top-k=640"},
    )

# %% [markdown]
# ### Why our numbers differ from the paper's
#
# **Self-BLEU and the Zipf coefficient depend on the number of texts.** With more texts, a sequence
# has more chances to recur, and the top 5,000 types stop including a flat run of hapaxes. So compare
# each method with the human row of its own size, and not with the paper. Human text shows the drift:

# %%
sweep_experiment = ContinuationExperiment(
    config, sweep_model, "webtext", sweep_prompt_count, max_new_tokens, seed, device, encoding
)
human_source = experiment if experiment.has_human_texts else sweep_experiment
human_ids = human_source.token_ids.human
metrics_by_size = pd.DataFrame(
    {
        text_count: {
            "Self-BLEU4": SelfBleu(human_ids[:text_count].tolist()).compute_mean_score(),
            "Zipf": fit_zipf_coefficient(flatten_column(human_ids[:text_count])),
        }
        for text_count in sorted({len(beam_texts), experiment.prompt_count, len(human_ids)})
    }
).T

# %% tags=["hide-input"]
metrics_by_size.loc["5,000 (quoted)"] = paper_metrics.loc["Human", ["Self-BLEU4", "Zipf"]]
show_table(
    metrics_by_size.rename(index=str),
    f"Human text from {Path(human_source.dataset).name}, by the number of texts.",
    3,
)

# %% [markdown]
# **With a temperature, the paper's perplexity is of another distribution.** The authors' code records
# each token's probability *after* the temperature, which sharpens it. **And repetition has two
# definitions.** The paper describes a text that ends in a phrase of two or more tokens said three
# times. Its code, which fills both tables, wants a phrase of three or more tokens, but said only twice.
# It counts a shorter one only if it is said over 50 times. Here the two disagree, with a word for a token:

# %%
for text in ["so I went home I went home", "so ha ho ha ho ha ho"]:
    token_ids = pd.factorize(np.array(text.split()))[0]
    by_code, by_paper = ends_in_repetition(token_ids), ends_in_repetition_by_paper_rule(token_ids)
    print(f"{text}: by the code {by_code}, as described {by_paper}")


# %%
def compute_variant_metrics(rows):
    is_loop = detect_loops(rows, experiment.tokenizer, ends_in_repetition_by_paper_rule)
    return {
        "Texts that end early (%)": 100 * (rows.token_ids.map(len) < max_new_tokens).mean(),
        "Tempered perplexity": np.exp(-flatten_column(rows.tempered_log_probs).mean()),
        "Repetition as described (%)": 100 * is_loop.mean(),
    }


variants = pd.DataFrame({label: compute_variant_metrics(texts[label]) for label in methods}).T

# %% tags=["hide-input", "data-variants"]
perplexity_table = pd.concat(
    {
        "Perplexity": estimates.Perplexity,
        "Tempered": variants["Tempered perplexity"],
        "Quoted": paper_metrics.Perplexity,
    },
    axis=1,
    join="inner",
)
show_table(
    perplexity_table.filter(like="t=", axis=0),
    "Perplexity in the two rows with a temperature.",
    fold="Perplexity with and without the temperature",
)
temperature_row = perplexity_table.loc["Sampling, t=0.9"]
chapter.show_text(
    """The temperature does not explain our mismatch. At t = 0.9 it takes us further from the quoted
    value.""",
    holds=temperature_row.Tempered < temperature_row.Perplexity < temperature_row.Quoted,
)
repetition_table = pd.concat(
    {
        "By the code": estimates["Repetition (%)"],
        "As described": variants["Repetition as described (%)"],
        "Quoted": paper_metrics["Repetition (%)"],
        "End early": variants["Texts that end early (%)"],
    },
    axis=1,
    join="inner",
)
show_table(
    repetition_table, "Repetition, and early ends (% of texts).", 1, fold="Repetition by each rule"
)

# %% [markdown]
# ### The authors' own protocol
#
# Their code differs from ours in two more ways, and we can test both.
#
# - **Their prompts** are first paragraphs of under 40 tokens, with the closing blank line and no start
#   token. Ours stop after 40 tokens, often in mid-sentence.
# - **Their rule** for beam search returns a text that has ended whenever the search has met one. We
#   return the most probable text, ended or not. A text that has ended is seldom in a loop.
#
# We rerun greedy decoding and beam search on those of our documents that have such a paragraph. One
# search gives the text under both rules, so that comparison is paired.

# %%
webtext_experiment, paragraph_experiment = (
    ContinuationExperiment(
        config, GPT2_LARGE, name, protocol_prompt_count, max_new_tokens, 0, device, encoding
    )
    for name in ["webtext", "paragraphs"]
)
prompt_counts = {"Greedy": protocol_prompt_count, "Beam, b=16": protocol_prompt_count // 4}
protocol_texts = {}
for label, prompt_count in prompt_counts.items():
    rows = paragraph_experiment.generate_texts(label, methods[label], prompt_count)
    protocol_texts[label, "Ours"] = webtext_experiment.generate_texts(
        label, methods[label], prompt_count
    )
    protocol_texts[label, "Their prompts"] = rows.drop_duplicates("prompt_id", keep="first")
protocol_texts[label, "Their prompts and rule"] = rows.drop_duplicates("prompt_id", keep="last")

tokenizer = webtext_experiment.tokenizer
protocol_metrics = pd.concat(
    {key: evaluate_texts(rows, tokenizer) for key, rows in protocol_texts.items()},
    names=["method", "protocol", "measure"],
).drop(["Self-BLEU4", "Zipf"], level="measure")
loops_without_rule, loops_with_rule = (
    detect_loops(protocol_texts["Beam, b=16", protocol], tokenizer).to_numpy(float)
    for protocol in ["Their prompts", "Their prompts and rule"]
)
loop_changes = loops_with_rule - loops_without_rule
rule_effect = half_sample_interval(
    lambda indices: {"points": 100 * loop_changes[indices].mean()}, len(loop_changes), 500, seed
).iloc[0]

# %% tags=["hide-input", "data-protocols"]
show_interval_table(
    protocol_metrics,
    "measure",
    f"{webtext_experiment.model_name}, under our protocol and under the authors'.",
)
comparison = protocol_metrics.join(
    paper_metrics.stack().rename("paper").rename_axis(["method", "measure"])
)
greedy_metrics, beam_metrics = (
    comparison.xs(label, level="method").estimate for label in ["Greedy", "Beam, b=16"]
)
replication = comparison.query(
    "protocol == 'Their prompts and rule' or method == 'Greedy' and protocol != 'Ours'"
)
beam_repetition = beam_metrics.xs("Repetition (%)", level="measure")
paper_repetition = paper_metrics["Repetition (%)"]
chapter.show_text(
    f"""**Under the authors' protocol, all four of their values lie inside our intervals.** Greedy
    decoding's loops go from {greedy_metrics["Ours", "Repetition (%)"]:.0f}% to
    {greedy_metrics["Their prompts", "Repetition (%)"]:.0f}%, where the paper has
    {paper_repetition["Greedy"]:.0f}%. Its perplexity goes from
    {greedy_metrics["Ours", "Perplexity"]:.2f} to
    {greedy_metrics["Their prompts", "Perplexity"]:.2f}, against
    {paper_metrics.Perplexity["Greedy"]:.2f}.""",
    holds=replication.paper.between(replication.low, replication.high).all(),
)
chapter.show_text(
    f"""Our beam search looped {beam_repetition["Ours"] - paper_repetition["Beam, b=16"]:.0f} points
    more often than theirs. Their prompts account for
    {beam_repetition["Ours"] - beam_repetition["Their prompts"]:.0f} of those points, and their rule
    changes it by a further {format_estimate(rule_effect, 0)}. With {len(loop_changes)} texts that
    split is rough, and the prompts' part could be chance. The gap in beam search's perplexity is
    the rule's doing, since it swaps a few long, very probable texts for short ones.""",
    holds=beam_metrics["Their prompts", "Perplexity"]
    < paper_metrics.Perplexity["Beam, b=16"]
    < comparison.high.xs("Their prompts and rule", level="protocol").iloc[0],
)

# %% [markdown]
# Some differences remain untested. Our copy of WebText holds only documents that go on for 200 more
# tokens, and has lost some spaces before punctuation. In the authors' search an ended text keeps its
# place in the beam, and in ours it leaves. And the first text of our stochastic beam is exactly a pure
# sample, while theirs again prefers one that has ended. `dataset="paragraphs"` runs the whole table
# under their protocol.

# %% tags=["hide-input"]
comparison = metrics.xs("Perplexity", level="measure").join(paper_metrics.Perplexity, how="inner")
is_in_interval = comparison.Perplexity.between(comparison.low, comparison.high)
chapter.show_text(
    f"""In the main table, the quoted perplexity lies inside our interval in {is_in_interval.sum()}
    of {len(comparison)} rows. The methods nevertheless come in nearly the paper's order.""",
    holds=comparison.estimate.corr(comparison.Perplexity, method="spearman") > 0.9,
)

# %% [markdown]
# ## Was top-k given a fair comparison?
#
# The paper's first version set $p = 0.9$ against $k = 40$, and the blog post asked whether $k = 16$
# would have been the right rival. Every cut trades perplexity against diversity, so to compare one
# setting with another shows little. We sweep each method, with the smaller GPT-2, and compare the
# *curves*. We add three later methods: **min-p** cuts at a fraction of the top probability,
# **typical** sampling keeps tokens whose surprisal is near the entropy, and **eta** sampling cuts at a
# probability that falls as the entropy rises.

# %%
parameter_grid = {
    "top_k": [4, 16, 64, 256, 1024, 4096],
    "top_p": [0.55, 0.7, 0.8, 0.9, 0.95, 0.98],
    "min_p": [0.01],
    "typical_p": [0.9],
    "eta": [0.0009],
}
sweep_texts = {
    (name, value): sweep_experiment.generate_texts(f"{name}={value}", Decoding(**{name: value}))
    for name, values in parameter_grid.items()
    for value in values
}
sweep_texts["human", 0] = sweep_experiment.collect_human_texts(
    sweep_experiment.score_human_tokens()
)

# %% [markdown]
# To compare at **equal perplexity**, we interpolate along each curve. We do so at three levels: that
# of $k = 16$, that of $p = 0.9$, and that of human text.

# %%
scorers = {key: make_scorer(rows) for key, rows in sweep_texts.items()}
loop_flags = [detect_loops(rows, sweep_experiment.tokenizer) for rows in sweep_texts.values()]
levels = {"k = 16": ("top_k", 16), "p = 0.9": ("top_p", 0.9), "human text": ("human", 0)}


def evaluate_sweep(indices):
    """Return a row of metrics for each setting, on the prompts at `indices`."""
    table = pd.DataFrame({key: scorer(indices) for key, scorer in scorers.items()}).T
    table["Repetition (%)"] = [100 * flags.to_numpy()[indices].mean() for flags in loop_flags]
    return table


def interpolate_curve(curve, values, perplexity):
    """Return `values` at `perplexity`, interpolated linearly in log-perplexity along `curve`."""
    order = np.argsort(curve.Perplexity.to_numpy())
    x, y = np.log(curve.Perplexity.to_numpy())[order], np.asarray(values)[order]
    return np.interp(np.log(perplexity), x, y, left=np.nan, right=np.nan)


def compare_nucleus_with_top_k(indices):
    table = evaluate_sweep(indices)
    top_p, top_k = table.loc["top_p"], table.loc["top_k"]
    return {
        (level, metric): interpolate_curve(top_p, top_p[metric], table.Perplexity[key])
        - interpolate_curve(top_k, top_k[metric], table.Perplexity[key])
        for level, key in levels.items()
        for metric in ["Self-BLEU4", "Repetition (%)"]
    }


sweep_metrics = evaluate_sweep(np.arange(sweep_prompt_count)).rename_axis(["cut", "value"])
differences = half_sample_interval(compare_nucleus_with_top_k, sweep_prompt_count, 60, seed)
differences = differences.rename_axis(["level", "measure"])
# If no text loops, the resamples do not vary and the interval is undefined.
differences.loc[differences.low == differences.high, ["low", "high"]] = np.nan


def compute_type_ratio(indices):
    """Return the post's measure: types at p = 0.9 over types at k = 16, in equally many tokens."""
    top_p_ids = flatten_column(sweep_texts["top_p", 0.9].token_ids.iloc[indices])
    top_k_ids = flatten_column(sweep_texts["top_k", 16].token_ids.iloc[indices])
    length = min(len(top_p_ids), len(top_k_ids))
    return {"ratio": len(set(top_p_ids[:length])) / len(set(top_k_ids[:length]))}


type_ratio = half_sample_interval(compute_type_ratio, sweep_prompt_count, 60, seed).iloc[0]

# %% tags=["hide-input", "data-sweep", "data-equal_perplexity"]
styles = {
    "top_k": ("second model", "s-"),
    "top_p": ("model", "o-"),
    "min_p": ("contrast", "^"),
    "typical_p": ("extra", "D"),
    "eta": ("neutral", "v"),
    "human": ("human", "*"),
}
perplexities, bleu_scores = sweep_metrics.Perplexity, sweep_metrics["Self-BLEU4"]
metric_digits = {"Self-BLEU4": 3, "Repetition (%)": 1}
fig, axes = plt.subplots(1, 2, figsize=(6.8, 3.6))
for ax, metric in zip(axes, metric_digits, strict=True):
    for name, (colour, marker) in styles.items():
        style = {"color": COLOURS[colour], "ms": 11 if name == "human" else 4}
        style["label"] = name.replace("_", "-")
        if name in ("min_p", "typical_p", "eta"):
            style["label"] += f" {parameter_grid[name][0]}"
        ax.semilogx(perplexities[name], sweep_metrics[metric][name], marker, **style)
    ax.set(xlabel="Perplexity", ylabel=metric)
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
chapter.show_figure(
    fig,
    f"{sweep_experiment.model_name} on {sweep_prompt_count} prompts. Of the post's pair, k = 16 "
    f"has perplexity {perplexities['top_k', 16]:.1f}, and p = 0.9 has "
    f"{perplexities['top_p', 0.9]:.1f} and {format_estimate(type_ratio, 2)} times as many types. "
    "At the same perplexity, lower is better in both panels, down to the human star.",
    "Self-BLEU and repetition against perplexity, with curves for top-k and top-p and points for others.",
)
display_table = pd.DataFrame(
    {
        metric: differences.xs(metric, level="measure").apply(
            format_estimate, axis=1, digits=digits
        )
        for metric, digits in metric_digits.items()
    }
)
for name in ["top_k", "top_p"]:
    curve = sweep_metrics.loc[name]
    values = [
        np.exp(interpolate_curve(curve, np.log(curve.index), perplexities[key]))
        for key in levels.values()
    ]
    column = pd.array(np.round(values), "Int64") if name == "top_k" else values
    display_table.insert(0, name.removeprefix("top_"), column)
show_table(
    display_table,
    "Nucleus minus top-k at the perplexity of each row, with the p and k that reach it.",
)
detectable_difference = compute_minimum_detectable_effect(
    differences.loc["human text", "Self-BLEU4"]
)
chapter.show_text(
    f"""At each of the three perplexities, **nucleus sampling from {sweep_experiment.model_name} is
    not clearly more diverse than top-k, and it does not clearly loop less.** At the human
    perplexity, a true difference in Self-BLEU of {detectable_difference:.3f} would have shown four
    times in five. For scale, going from k = 16 to k = 256 changes it by
    {bleu_scores["top_k", 16] - bleu_scores["top_k", 256]:.3f}. Loops are too rare here to compare:
    with none in {sweep_prompt_count} texts, the true rate could still be
    {estimate_percentage(np.zeros(sweep_prompt_count)).high:.1f}%.""",
    holds=not (differences.high < 0).any(),
)

# %% [markdown]
# ## Does sampling only postpone the loop?
#
# The post's other doubt was that sampled text, too, would start to repeat if it ran for long
# enough. We let it run for 900 tokens, and follow the share of four-token sequences that occurred in
# the 100 tokens before. A fixed look-back matters: in any text, the chance of having said something
# *somewhere* before grows with length. We keep the texts that run to the end, so that early and late
# stretches come from the same texts.

# %%
long_methods = {
    "Pure sampling": Decoding(),
    "Nucleus p=0.9": Decoding(top_p=0.9),
    "Top-k=16": Decoding(top_k=16),
    "Top-k=40, t=0.7": Decoding(top_k=40, temperature=0.7),
}
long_texts = {
    label: sweep_experiment.generate_texts(f"long {label}", decoding, long_text_count, long_length)
    for label, decoding in long_methods.items()
}


def compute_segment_repetition(token_ids):
    """Return, for each ninth of a text, the % of 4-grams that also start in the 100 tokens before."""
    last_positions, is_repeat = {}, []
    for position in range(len(token_ids) - 3):
        ngram = tuple(token_ids[position : position + 4])
        is_repeat.append(position - last_positions.get(ngram, -np.inf) <= 100)
        last_positions[ngram] = position
    return [100 * segment.mean() for segment in np.array_split(np.array(is_repeat), 9)]


def estimate_increase(rates):
    """Compare the second segment with the last. `rates` has shape (texts, segments)."""

    def compare_segments(indices):
        early_rate, late_rate = rates[indices][:, [1, -1]].mean(axis=0)
        return {
            "Second stretch": early_rate,
            "Last stretch": late_rate,
            "Rise": late_rate - early_rate,
        }

    return half_sample_interval(compare_segments, len(rates), 500, seed)


segment_rates = {}
for label, rows in long_texts.items():
    rates = [compute_segment_repetition(ids) for ids in rows.token_ids if len(ids) == long_length]
    if len(rates) > 1:
        segment_rates[label] = np.array(rates)
increases = pd.concat(
    {label: estimate_increase(rates) for label, rates in segment_rates.items()},
    names=["method", "measure"],
)

# %% tags=["hide-input", "data-long_texts"]
styles = [("extra", "D-"), ("model", "o-"), ("second model", "s-"), ("contrast", "^-")]
midpoints = (np.arange(9) + 0.5) * long_length / 9
fig, ax = plt.subplots()
for (label, rates), (colour, marker) in zip(segment_rates.items(), styles, strict=False):
    ax.plot(midpoints, rates.mean(axis=0), marker, color=COLOURS[colour], ms=4, label=label)
ax.set(xlabel="Tokens generated", ylabel="Repeated 4-grams (%)")
fig.legend(loc="outside upper center", ncols=2)
is_significant = increases.low.xs("Rise", level="measure") > 0
chapter.show_figure(
    fig,
    "From the second ninth of the text to the last, repetition clearly rises only under the cooled "
    "top-k.",
    "Line chart of repeated four-token sequences along the text, for four sampling methods.",
    holds=list(is_significant.index[is_significant]) == ["Top-k=40, t=0.7"],
)
is_difference = increases.index.get_level_values("measure") == "Rise"
lower_bounds = pd.Series(np.where(is_difference, -np.inf, 0), increases.index)
display_table = increases.clip(lower=lower_bounds, axis=0).rename(
    lambda label: f"{label} ({len(segment_rates[label])} texts)", level="method"
)
show_interval_table(
    display_table,
    "measure",
    f"Repeated 4-grams (%), in those of {long_text_count} texts that did not end early.",
    1,
    fold="The figure's values",
)

# %% [markdown]
# ## Which method should you use?

# %% tags=["hide-input"]
perplexities = estimates.Perplexity
if experiment.has_human_texts:
    chapter.show_text(
        f"Human text has perplexity {perplexities['Human']:.1f} under {experiment.model_name}."
    )
chapter.show_text(f"""Greedy decoding has perplexity {perplexities["Greedy"]:.1f} and ends in a loop
    {estimates["Repetition (%)"]["Greedy"]:.0f}% of the time, and pure sampling has
    {perplexities["Pure Sampling"]:.1f}. A cut lies between them: the nucleus at 0.95 gives
    {perplexities["Nucleus p=0.95"]:.1f}, and top-k at 640 gives {perplexities["Top-k=640"]:.1f}.
    How hard a method cuts matters a great deal, so compare methods at equal perplexity.""")

# %% [markdown]
# For open-ended text, **start with nucleus sampling at $p = 0.95$**. Top-k does as well by our
# measures if $k$ is in the hundreds, but the right $k$ has to be searched for, while $p$ says
# directly how much is kept. Avoid greedy decoding and beam search, and do not add a low temperature
# to a small $k$ for a long text.
#
# ## Three things to remember
#
# 1. People do not write the most probable text, so the aim is to match their perplexity and not to
#    lower it.
# 2. Two methods can be compared fairly only at the same perplexity. There we could not tell nucleus
#    sampling from top-k.
# 3. Measures of diversity change with the number of texts, so compare sets of the same size.
#
# ## Limits
#
# - These measures say whether text has human *statistics*. None says whether it is true or coherent.
#   The paper's case for nucleus sampling also rests on HUSE, which needs people.
# - Perplexity is judged by the model that wrote the text.
# - The intervals cover the choice of prompts and of random draws, for one model. The comparisons at
#   equal perplexity are six intervals with no correction, from interpolated curves.
# - The texts that run to 900 tokens are few, and not a random sample: a loop keeps a text from ending.
#   The later samplers have one setting each, which places them but gives no curve.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "One method's texts have a perplexity of 4, another's 12, and people's 12.5. Which is more like people?",
    1,
    [
        (
            "The first, since lower is better.",
            "Lower is better for a model of given text. For generated text, it means blander than people.",
        ),
        ("The second.", "The yardstick is the human value, and one can miss it on either side."),
        (
            "They are equal, since both are below 12.5.",
            "The first is far below, and such text tends to repeat itself.",
        ),
    ],
)
show_quiz(
    "Nucleus sampling at p = 0.9 is more diverse than top-k at k = 16. Is it the better rule?",
    2,
    [
        ("Yes, since diversity is the aim.", "Pure sampling is more diverse still."),
        ("No, top-k is better.", "That does not follow either."),
        (
            "This cannot tell us, since k = 16 cuts much harder.",
            "Raise k until the perplexities match, and compare there.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Check the warning about the bootstrap. What happens to the human Self-BLEU if you draw the
# texts with replacement?
#
# <details><summary>Solution</summary>
#
# It leaps, because most of the drawn texts now have a twin.
#
# ```python
# original_ids = texts["Human"].token_ids
# resampled_ids = original_ids.sample(frac=1, replace=True, random_state=seed)
# for token_ids in [original_ids, resampled_ids]:
#     print(SelfBleu(token_ids.tolist()).compute_mean_score())
# ```
#
# </details>
#
# **2.** What is the chance that a whole human continuation stays inside the nucleus at $p = 0.95$?
#
# <details><summary>Solution</summary>
#
# About $0.95^{200}$, which is nearly nothing. Nucleus sampling matches people's statistics, yet could
# have written hardly any of their texts.
#
# ```python
# in_nucleus = human_scores.mass_above < 0.95
# print(in_nucleus.groupby(human_scores.prompt_id).all().mean(), 0.95**200)
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
for label in paper_metrics.index.intersection(list(texts)):
    prefix = "_".join(re.findall("[a-z]+|[0-9]+", label.lower()))
    provenance.report_findings(
        f"{experiment.model_name}, {len(texts[label])} texts",
        {
            f"{prefix}_perplexity": metrics.loc[label, "Perplexity"],
            f"{prefix}_loops": metrics.loc[label, "Repetition (%)"],
        },
    )
basis = f"{experiment.model_name}, {token_count:,} tokens"
provenance.report_findings(basis, {"cooler": temperature_ratio})
if experiment.has_human_texts:
    provenance.report_findings(
        basis, {"nucleus_types": size_for_90["Nucleus p=0.95"] / size_for_90["Human"]}
    )
    provenance.report_findings(
        f"{experiment.model_name}, {len(beam_texts)} beam texts",
        {"beam_probability": median_probs["Beam, b=16"] - median_probs["Human"]},
    )
provenance.report_findings(
    f"{gpt_experiment.model_name}, {len(gpt_scores):,} tokens of WritingPrompts",
    {"large_nucleus": gpt_scores.nucleus_size.quantile(0.9), "k_over_nucleus": k_over_nucleus},
)
provenance.report_findings(
    f"{sweep_experiment.model_name}, {sweep_prompt_count} prompts",
    {
        "k16_against_p90": differences.loc["p = 0.9", "Self-BLEU4"],
        "at_human": differences.loc["human text", "Self-BLEU4"],
        "p90_over_k16": type_ratio,
    },
)
for finding, label in {
    "long_pure": "Pure sampling",
    "long_nucleus": "Nucleus p=0.9",
    "long_cool": "Top-k=40, t=0.7",
}.items():
    if label in segment_rates:
        text_count = len(segment_rates[label])
        basis = f"{sweep_experiment.model_name}, {text_count} texts of {long_length} tokens"
        provenance.report_findings(basis, {finding: increases.loc[label, "Rise"]})
for (label, protocol), rows in protocol_texts.items():
    prefix = f"{label.split(',')[0]}_{protocol.split()[-1]}".lower()
    intervals = protocol_metrics.loc[label].loc[protocol]
    intervals = intervals.set_axis([f"{prefix}_perplexity", f"{prefix}_loops"])
    provenance.report_findings(
        f"{webtext_experiment.model_name}, {len(rows)} texts", dict(intervals.iterrows())
    )
provenance.report_findings(
    f"{webtext_experiment.model_name}, {len(loop_changes)} texts", {"by_rule": rule_effect}
)
user_tables = {}
if experiment.is_user_dataset:
    continuations = {label: texts[label].set_index("prompt_id")[["text"]] for label in methods}
    user_tables["texts"] = pd.concat(continuations, names=["method"])
chapter.finish(
    **user_tables,
    table=metrics,
    protocols=protocol_metrics,
    variants=variants.rename_axis("method"),
    variety=diversity.rename_axis("method"),
    sweep=sweep_metrics,
    equal_perplexity=differences,
    long_texts=increases,
)
