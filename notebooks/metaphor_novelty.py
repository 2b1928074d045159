# %% [markdown]
# # Metaphor novelty: surprisal or frequency?
#
# *Prices rose* is a metaphor so worn that nobody notices it. *Fog upholstered the street* is a new
# one. It is tempting to say that a metaphor feels new because it is **unexpected in its context**,
# and language models seem to agree: their surprisal correlates with people's ratings of novelty.
#
# But *upholstered* is also simply a **rare word**, in any context. Momen and Zarrieß (2026) argue
# that this is most of the story. They find that word frequency predicts novelty better than any
# model's surprisal, and that the models that predict it best are the small ones, whose surprisal
# is closest to frequency. We repeat their analysis on all of their data, then ask what is left of
# surprisal once frequency is held fixed.
#
# **Frequency predicts novelty better than surprisal does, and once it is held fixed, only a little
# of surprisal's effect is left.**
#
# **You will learn** to compare predictors with paired intervals, and four ways to control for a
# confound. Reading takes about 25 minutes. The chapter downloads Pythia-70M and 2 MB of data.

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
# Hub ids or directories, separated by commas. The first is the one examined in detail.
# "default" is Pythia from 70M to 1.4B, GPT-2 and GPT-2 Large.
models = "default"  # @param {type:"string"}
revision = ""  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
dtype = "float32"  # @param {type:"string"}
n_resamples = 1000  # @param {type:"integer"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# True ignores stored runs and the cache.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter

chapter = Chapter("metaphor_novelty", globals())
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import statsmodels.formula.api as smf

from helpers import load_model
from helpers.lm import get_span_token_ids, shorten_model_names
from improbable_book import provenance
from improbable_book.datasets import (
    OOV_NLF,
    compute_nlf_human,
    compute_pile_unigram_surprisal,
    load_published_table,
    load_rated_metaphors,
)
from improbable_book.display import (
    COLOURS,
    draw_dot_plot,
    format_estimate,
    show_interval_table,
    show_metaphor_explorer,
    show_quiz,
    show_table,
)
from improbable_book.experiments import score_rated_metaphors
from improbable_book.stats import bootstrap_statistics, percentile_interval

PYTHIA = "EleutherAI/pythia-70m"
if models == ["default"]:
    models = [f"EleutherAI/pythia-{size}" for size in ["70m", "160m", "410m", "1b", "1.4b"]]
    models += ["openai-community/gpt2", "openai-community/gpt2-large"]
if sample:
    models, revision, n_resamples = [PYTHIA], None, 100

# %% [markdown]
# ## The ratings
#
# The VU Amsterdam Metaphor Corpus (Steen et al. 2010) marks the metaphorical words in news,
# fiction, academic writing and conversation. Do Dinh, Wieland and Gurevych (2018) had people rate
# its content words, from −1 (conventional) to +1 (novel).

# %%
words = load_rated_metaphors(sample)

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6.4, 2.6))
ax.hist(words.novelty, bins=np.linspace(-1, 1, 34) + 0.01, color=COLOURS["human"])
ax.axvline(0.5, color=COLOURS["neutral"], linestyle="--")
ax.set(xlabel="Novelty rating", ylabel="Words")
chapter.show_figure(
    fig,
    f"{len(words):,} rated words from {words.fragment.nunique()} text fragments. Only "
    f"{words.novel.sum()} ({words.novel.mean():.1%}) reach 0.5, and count as novel.",
    "Histogram of novelty ratings, with a dashed line at the threshold for a novel metaphor.",
)

# %% [markdown]
# ## The predictors
#
# **Surprisal** is that of the rated word, given the start of its sentence, with the
# [boundary correction](word_surprisal.ipynb). We use the paper's form of it, on the corpus's
# characters as they stand: `score_spans` with `correction="space"` and `verbatim=True`.
# All predictors are in nats here, as in the paper;
# a nat is 1.44 bits. Pythia-70M is scored when the page is built. The larger default models take
# about half an hour on two cores, so their scores are read from stored runs.


# %%
model_labels, parameter_counts = shorten_model_names(models), {}
for model, label in zip(models, model_labels, strict=True):
    words[label], parameter_counts[label] = score_rated_metaphors(
        config, model, words, revision, device, dtype
    )
main_model = model_labels[0]

# %% [markdown]
# **Frequency** comes in two forms. Both are negative log frequencies, so that, like surprisal, they
# are higher for rarer words.
#
# - **NLF-Human** is from `wordfreq`, which pools subtitles, books, news and the web to approximate
#   what a speaker of English meets.
# - **Pile unigram** is the surprisal that a model with no context at all would give, had it counted
#   tokens in Pythia's training data, the Pile. It is summed over the word's Pythia tokens, with one
#   added to each count. The counts are from Oh, Yue and Schuler (2024).

# %%
words["NLF-Human"] = compute_nlf_human(words.word)

word_token_ids = get_span_token_ids(load_model(PYTHIA, device="cpu"), words)
words["Pile unigram"] = compute_pile_unigram_surprisal(word_token_ids, sample)

words["length"] = words.word.str.len()
frequency_measures = ["NLF-Human", "Pile unigram"]
predictors = frequency_measures + model_labels
words = words.dropna(subset=model_labels)  # so that every predictor has the same rows

# %% [markdown]
# Here are nine of the words. We chose them to show each kind of case, and the rated word is in
# capitals.

# %% tags=["hide-input"]
example_indices = {
    "Novel": [4617, 1536],
    "Conventional": [13373, 2063],
    "Rare, but expected": [3554, 3760],
    "Common, but surprising": [10047, 13683],
    "Novel, but neither rare nor surprising": [8203],
}
examples = {
    category: words.loc[words.index.intersection(indices)]
    for category, indices in example_indices.items()
}
examples = words[:9] if sample else pd.concat(examples).droplevel(1)
display_table = examples[["text", "novelty", "NLF-Human", main_model]].set_axis(
    ["Sentence", "Novelty", "Rarity", "Surprisal"], axis=1
)
display_table["Sentence"] = [
    row.text[: row.start] + row.word.upper() + row.text[row.end :] for row in examples.itertuples()
]
show_table(
    display_table,
    "From the VU Amsterdam Metaphor Corpus, with Do Dinh and colleagues' ratings. Rarity is "
    f"NLF-Human, and surprisal is {main_model}'s. Both are in nats.",
    1,
)

# %% [markdown]
# In the first four, the two predictors agree, so such words cannot tell them apart. The evidence
# lies in words like the next four, where one predictor is high and the other low. The last word
# shows that both can miss. Now for all of the words.

# %% tags=["hide-input", "data-scores"]
fig, axes = plt.subplots(1, 2, sharey=True)
for ax, name, colour in zip(axes, [main_model, "NLF-Human"], ["model", "frequency"], strict=True):
    colormap = sns.light_palette(COLOURS[colour], as_cmap=True)
    ax.hexbin(words[name], words.novelty, gridsize=32, bins="log", cmap=colormap, linewidths=0.1)
    deciles = words.groupby(pd.qcut(words[name], 10, duplicates="drop"), observed=True)
    ax.plot(deciles[name].mean(), deciles.novelty.mean(), "o-", color="black", markersize=3)
axes[0].set(xlabel=f"Surprisal, {main_model} (nats)", ylabel="Novelty rating")
axes[1].set(xlabel="NLF-Human (nats)")
r_squared = words[[main_model, "NLF-Human"]].corrwith(words.novelty) ** 2
chapter.show_figure(
    fig,
    f"On {len(words):,} words, surprisal accounts for {r_squared[main_model]:.0%} of the variance "
    f"in ratings, and frequency for {r_squared['NLF-Human']:.0%}. Darker cells hold more "
    "words, and the line joins the means of each tenth.",
    "Two density plots of novelty rating, against surprisal and against negative log frequency.",
)

# %% [markdown]
# ## Which predicts novelty better?
#
# The paper uses three statistics: Pearson's correlation, Spearman's (Pearson's on ranks), and the
# **AUC**, the chance that a novel metaphor scores higher than a conventional one.
#
# Suppose that two novel metaphors score 9 and 5, and three conventional ones score 2, 4 and 7.
# There are six pairs of a novel one and a conventional one. The novel one is higher in all but one,
# 5 against 7, so the AUC is 5/6. A predictor that knew nothing would get about a half.
#
# Words from one text share an author and a topic, so they are not independent. For intervals we
# therefore use the **bootstrap** on whole fragments of text. We draw as many fragments as we have, with
# replacement, and compute everything again. Here it is for a mean, with three made-up fragments.

# %%
ratings_by_fragment = {"A": [0.1, 0.3], "B": [-0.4, -0.2, -0.3], "C": [0.5]}
for fragments in ["ABC", "AAB", "BCB", "CCA"]:
    ratings = [rating for fragment in fragments for rating in ratings_by_fragment[fragment]]
    print(fragments, f"{np.mean(ratings):+.2f}")

# %% [markdown]
# The first line is the data, and the others are resamples. A fragment comes whole or not at all.
# After a thousand resamples, the middle 95% of the results is our interval, which we write in
# square brackets.


# %%
def bootstrap_fragments(compute_statistics, table=words):
    return bootstrap_statistics(table, "fragment", compute_statistics, n_resamples, seed)


def compute_novelty_statistics(resamples):
    return (
        {("Spearman", name): resamples.spearman(name, "novelty") for name in predictors}
        | {("Pearson", name): resamples.pearson(name, "novelty") for name in predictors}
        | {("AUC", name): resamples.auc(name, "novel") for name in predictors}
    )


STATISTICS = ["Spearman", "Pearson", "AUC"]
replicates = bootstrap_fragments(compute_novelty_statistics)
novelty_intervals = percentile_interval(replicates).rename_axis(["statistic", "predictor"])
rho = novelty_intervals.loc["Spearman"].estimate
best_model = rho[model_labels].idxmax()

# Row 0 of `replicates` is the estimate. It equals the definition of each statistic.
surprisal = words[main_model]
assert np.isclose(rho[main_model], surprisal.rank().corr(words.novelty.rank()))
differences = np.subtract.outer(surprisal[words.novel].values, surprisal[~words.novel].values)
expected_auc = (differences > 0).mean() + (differences == 0).mean() / 2
assert np.isclose(replicates["AUC", main_model][0], expected_auc)

# %% tags=["hide-input", "data-novelty"]
colours = [COLOURS["frequency"]] * 2 + [COLOURS["model"]] * len(model_labels)
fig, axes = plt.subplots(1, 3, sharey=True, figsize=(6.4, 1 + 0.26 * len(predictors)))
for ax, statistic in zip(axes, STATISTICS, strict=True):
    draw_dot_plot(ax, novelty_intervals.loc[statistic], colours)
    ax.set(xlabel=statistic)
chapter.show_figure(
    fig,
    f"By Spearman's correlation, NLF-Human reaches {rho['NLF-Human']:.2f} and the best model, "
    f"{best_model}, {rho[best_model]:.2f}. Frequency is orange and surprisal blue.",
    "Dot plots with intervals of each predictor's Spearman, Pearson and AUC with novelty.",
)
show_interval_table(
    novelty_intervals, "statistic", "Association with novelty.", 3, fold="The figure's values"
)

# %% [markdown]
# Two intervals side by side do not test a difference, because both predictors meet the same easy
# and hard fragments. So we subtract *within* each resample.

# %%
paired_differences = {
    (statistic, measure): replicates[statistic, measure] - replicates[statistic, best_model]
    for statistic in STATISTICS
    for measure in frequency_measures
}
frequency_advantage = percentile_interval(pd.DataFrame(paired_differences))
frequency_advantage.index.names = ["statistic", "frequency"]

# %% tags=["hide-input", "data-lead"]
show_interval_table(
    frequency_advantage, "statistic", f"Frequency's lead over the best model, {best_model}.", 3
)
chapter.show_text(
    "**Frequency predicts novelty better than any model here**, as the paper reports.",
    holds=frequency_advantage.low["Spearman", "NLF-Human"] > 0,
)

# %% [markdown]
# ### Beside the published values
#
# The paper gives its figures for frequency rounded. Exact figures for GPT-2 come from its authors'
# earlier study of the same words (Momen et al. 2026). We have no table of its Pythia results.

# %% tags=["data-published"]
claims = load_published_table("metaphor_claims").set_index("claim").value
published_scores = load_published_table("metaphor_scores").set_index("model")
published_scores = published_scores.query("context == 'direct' and surprisal == 'corrected'")
published_values = {
    (statistic, "NLF-Human"): claims[f"NLF-Human with novelty, {statistic}"]
    for statistic in ["Spearman", "AUC"]
} | {
    (statistic, label): published_scores.loc[label, statistic.lower()]
    for label in model_labels
    if label in published_scores.index
    for statistic in STATISTICS
}
comparison = pd.Series(published_values).rename_axis(["statistic", "predictor"]).to_frame("quoted")
comparison["ours"] = novelty_intervals.estimate
comparison["difference"] = comparison["ours"] - comparison["quoted"]
show_table(
    comparison.reset_index().rename(columns=str.capitalize),
    "Published values and ours.",
    digits=3,
    index=False,
    fold="Published values and ours",
)

# %% [markdown]
# ## Surprisal is entangled with frequency
#
# A rare word is improbable in most contexts, so surprisal and frequency must correlate. An AUC
# needs two classes, so we call a word *rare* if it is in the rarest tenth.


# %%
def compute_frequency_statistics(resamples, measure):
    return (
        {("Spearman", label): resamples.spearman(label, measure) for label in model_labels}
        | {("Pearson", label): resamples.pearson(label, measure) for label in model_labels}
        | {("AUC", label): resamples.auc(label, f"rare by {measure}") for label in model_labels}
    )


frequency_replicates, frequency_intervals = {}, {}
for measure in frequency_measures:
    words[f"rare by {measure}"] = words[measure] > words[measure].quantile(0.9)
    compute_statistics = partial(compute_frequency_statistics, measure=measure)
    frequency_replicates[measure] = bootstrap_fragments(compute_statistics)
    frequency_intervals[measure] = percentile_interval(frequency_replicates[measure])

# %% tags=["hide-input", "data-frequency"]
for measure in frequency_measures:
    show_interval_table(
        frequency_intervals[measure],
        0,
        f"Association of surprisal with {measure}.",
        3,
        fold=f"Every model against {measure}",
    )
chapter.show_text(f"""For {main_model}, Spearman's correlation of surprisal with NLF-Human is
    {format_estimate(frequency_intervals["NLF-Human"].loc["Spearman", main_model], 2)}.""")

# %% [markdown]
# ## What does surprisal add?
#
# The paper stops at these correlations. They show that surprisal *could* owe its success to
# frequency, but not that it adds nothing. We look for what it adds in four ways.
#
# ### 1. Partial correlation
#
# Remove from both surprisal and novelty whatever a straight line in the controls predicts, and
# correlate what is left. Take four made-up words, of which two are common and two are rare.

# %%
example = pd.DataFrame(
    {"rare": [0, 0, 1, 1], "surprisal": [3, 5, 11, 13], "novelty": [-0.3, -0.5, 0.3, 0.5]}
)
# With a binary predictor, the fitted values are the two group means.
residuals = example - example.groupby("rare").transform("mean")
print(f"Raw: {example.surprisal.corr(example.novelty):.2f}")
print(f"Partial: {residuals.surprisal.corr(residuals.novelty):z.2f}")

# %% [markdown]
# The rare words are both more surprising and more novel, so the raw correlation is high. But the
# more surprising of the common words is the less novel, and among the rare words it is the other
# way round. Nothing is left.
#
# Try the same on the real words. Move the slider to cut them into ever narrower bands of frequency,
# and watch Pearson's correlation within the bands.

# %% tags=["remove-input"]
show_metaphor_explorer(words["NLF-Human"], words[main_model], words.novelty)

# %% [markdown]
# With one band, the colour changes from left to right far more than from bottom to top. The partial
# correlation does the same job with a line in place of bands. We compute it on ranks, and add the
# controls one at a time.

# %%
controls = {
    "Nothing": [],
    "NLF-Human": ["NLF-Human"],
    "+ length": ["NLF-Human", "length"],
    "+ Pile unigram": ["NLF-Human", "length", "Pile unigram"],
}


def compute_partial_correlations(resamples):
    return {
        (name, label): resamples.spearman(label, "novelty", covariates)
        for name, covariates in controls.items()
        for label in model_labels
    }


partial_replicates = bootstrap_fragments(compute_partial_correlations)
partial_intervals = percentile_interval(partial_replicates).rename_axis(["held_fixed", "model"])
partial_rho = partial_intervals.loc["+ length", main_model]

# A partial correlation equals the correlation of two regressions' residuals.
ranks = words[[main_model, "novelty", "NLF-Human"]].rank()
ranks.columns = ["surprisal", "novelty", "nlf"]
residuals = [smf.ols(f"{name} ~ nlf", ranks).fit().resid for name in ["surprisal", "novelty"]]
assert np.isclose(residuals[0].corr(residuals[1]), partial_replicates["NLF-Human", main_model][0])

# %% tags=["hide-input", "data-partial"]
show_interval_table(
    partial_intervals,
    "held_fixed",
    "Spearman's correlation with novelty, by what is held fixed.",
    3,
    fold="Every model, under each control",
)
chapter.show_text(
    f"""For {main_model}, holding frequency and length fixed takes the correlation from
    {rho[main_model]:.3f} to {format_estimate(partial_rho)}. Most of it is gone, but what remains is
    above zero.""",
    holds=partial_rho.low > 0 and partial_rho.high < rho[main_model] / 2,
)

# %% [markdown]
# ### 2. Regression
#
# A regression says how much of the variance each predictor accounts for. Every variable is
# standardised. The errors are clustered by fragment and by word form, since both recur.

# %%
words["form"] = words.word.str.lower()
columns = {"novelty": "novelty", main_model: "surprisal", "NLF-Human": "nlf", "length": "length"}
z_scores = words[list(columns)].rename(columns=columns).apply(lambda x: (x - x.mean()) / x.std())
cluster_ids = np.column_stack([pd.factorize(words[name])[0] for name in ["fragment", "form"]])
fit_options = {"cov_type": "cluster", "cov_kwds": {"groups": cluster_ids}}
fits = {
    terms: smf.ols(f"novelty ~ {terms}", z_scores).fit(**fit_options)
    for terms in ["surprisal", "nlf + length", "nlf + length + surprisal"]
}
coefficients = {
    terms: fit.conf_int().set_axis(["low", "high"], axis=1).assign(estimate=fit.params)[1:]
    for terms, fit in fits.items()
}
coefficients = pd.concat(coefficients, names=["terms", "predictor"])
surprisal_r2, baseline_r2, full_r2 = (fit.rsquared for fit in fits.values())

# %% tags=["hide-input", "data-regression"]
show_interval_table(
    coefficients.rename(lambda name: name.replace("nlf", "NLF-Human")),
    "terms",
    f"Standardised coefficients of three regressions, for {main_model}.",
    3,
    fold="The coefficients",
)
chapter.show_text(f"""Alone, surprisal accounts for {surprisal_r2:.1%} of the variance. Frequency
    and length account for {baseline_r2:.1%}, and beside them surprisal accounts for a further
    **{full_r2 - baseline_r2:.1%}**.""")

# %% [markdown]
# ### 3. Frequency-matched AUC
#
# Both controls above assume straight lines. Matching does not. We compare a novel metaphor only
# with conventional ones that have the same number of letters and nearly the same frequency (the
# same band of a tenth of a nat). If the matching works, NLF-Human itself should fall to about 0.5.

# %%
words["stratum"] = words.groupby([words["NLF-Human"] // 0.1, "length"]).ngroup()
matched_replicates = bootstrap_fragments(
    lambda resamples: {name: resamples.auc(name, "novel", "stratum") for name in predictors}
)
matched_auc = percentile_interval(matched_replicates)
auc_intervals = pd.concat({"All pairs": novelty_intervals.loc["AUC"], "Matched": matched_auc})

auc_difference = matched_replicates[main_model] - matched_replicates["Pile unigram"]
auc_difference = percentile_interval(auc_difference.to_frame()).iloc[0]

# %% tags=["hide-input", "data-matched_auc"]
has_match = words.stratum[words.novel].isin(words.stratum[~words.novel])
show_interval_table(
    auc_intervals,
    0,
    f"AUC. Of {len(has_match)} novel metaphors, {has_match.sum()} have a match.",
    3,
    fold="Every predictor, before and after matching",
)
chapter.show_text(f"""After matching, the AUC of {main_model}'s surprisal is
    {format_estimate(matched_auc.loc[main_model])}, where 0.5 is chance. That of NLF-Human, which
    checks the matching, is {format_estimate(matched_auc.loc["NLF-Human"])}.""")
chapter.show_text(
    f"""An AUC above chance need not come from context, since we matched on only one table of
    frequencies. The Pile unigram has no context, and **surprisal is not clearly better than it**:
    the paired difference is {format_estimate(auc_difference)}. So we need a stricter control.""",
    holds=not auc_difference.low > 0,
)

# %% [markdown]
# ### 4. The same word in different contexts
#
# The strictest control compares a word with itself. We keep the word forms that were rated more
# than once, and subtract each form's mean from its ratings and from its surprisals. Nothing that
# is fixed for a spelling, such as its frequency or its length, can explain what remains. One spelling
# may still pool several senses and word classes, as *rose* does, and those differ in frequency too.

# %%
repeated_words = words[words.duplicated("form", keep=False)]
columns = ["novelty", *model_labels]
form_means = repeated_words.groupby("form")[columns].transform("mean")
centred = (repeated_words[columns] - form_means).assign(fragment=repeated_words.fragment)
within_replicates = bootstrap_fragments(
    lambda resamples: {label: resamples.pearson(label, "novelty") for label in model_labels},
    centred,
)
within_intervals = percentile_interval(within_replicates).rename_axis("model")
between_variance_ratio = form_means.novelty.var() / repeated_words.novelty.var()

# %% tags=["hide-input", "data-within_word"]
across_intervals = novelty_intervals.loc["Pearson"].loc[model_labels]
show_interval_table(
    pd.concat({"Across words": across_intervals, "Within a word": within_intervals}),
    0,
    f"Pearson's correlation with novelty. Within a word: {len(repeated_words):,} uses of "
    f"{repeated_words.form.nunique():,} forms.",
    3,
    fold="Every model",
)
chapter.show_text(
    f"""Where {main_model} finds the same word more surprising, people rate it more novel:
    {format_estimate(within_intervals.loc[main_model])}. Among these repeated words, the form alone
    accounts for {between_variance_ratio:.0%} of the variance in ratings.""",
    holds=within_intervals.low[main_model] > 0,
)

# %% [markdown]
# ## Model size
#
# Larger models predict text better, yet the paper finds that they predict novelty *worse*. This is
# called **inverse scaling**, and it is known from reading times: Oh and Schuler (2023) found that
# larger models fit those less well. Oh, Yue and Schuler (2024) traced that to rare words, which a large
# model learns to expect better than people do.
#
# The metaphor paper's explanation is of the same kind: larger models rely less on frequency. If that is
# all, and if we measure frequency well, the fall should vanish once frequency is held fixed.

# %%
model_sizes = pd.Series(parameter_counts).sort_values()
families = model_sizes.groupby(model_sizes.index.str.extract("^([^-]*)")[0].to_numpy(), sort=False)

# %% tags=["hide-input"]
panels = {
    "With novelty": novelty_intervals.loc["Spearman"],
    "With NLF-Human": frequency_intervals["NLF-Human"].loc["Spearman"],
    "With novelty, frequency\nand length held fixed": partial_intervals.loc["+ length"],
}
fig, axes = plt.subplots(1, 3, sharey=True)
for ax, (title, intervals) in zip(axes, panels.items(), strict=True):
    for index, (family, sizes) in enumerate(families):
        points = intervals.loc[sizes.index]
        colour = COLOURS["second model" if index % 2 else "model"]
        ax.plot(sizes, points.estimate, "os^v"[index % 4] + "-", color=colour, label=family, ms=4)
        ax.vlines(sizes, points.low, points.high, color=colour)
    ax.set(title=title, xscale="log", xlabel="Parameters")
    ax.set_xlim(min(model_sizes.min() / 1.5, 9e7), max(model_sizes.max() * 1.5, 1.1e9))
axes[0].axhline(rho["NLF-Human"], color=COLOURS["frequency"], linestyle="--", label="NLF-Human")
axes[0].set(ylabel="Spearman's correlation of surprisal")
axes[0].legend(loc="lower left")
chapter.show_figure(
    fig,
    "Larger models agree less with novelty, and less with frequency too.",
    "Three line charts of Spearman's correlation against model size, a line for each model family.",
    holds=all(
        intervals.estimate[model_sizes.idxmax()] < intervals.estimate[model_sizes.idxmin()]
        for intervals in list(panels.values())[:2]
    ),
)

# %% [markdown]
# The paper has three larger Pythias too: 2.8B, 6.9B and 12B. They are not among the default models,
# and you can add one to `models`, as in `EleutherAI/pythia-2.8b`.
#
# Again the test is a paired difference: a family's smallest model minus its largest.

# %%
model_pairs = [sizes.index[[0, -1]] for _, sizes in families if len(sizes) > 1]


def compute_size_effects(correlations):
    """Return an interval for each pair. `correlations` has replicates in rows, models in columns."""
    differences = {
        f"{small} − {large}": correlations[small] - correlations[large]
        for small, large in model_pairs
    }
    return percentile_interval(pd.DataFrame(differences))


if model_pairs:
    size_effects = {name: compute_size_effects(partial_replicates[name]) for name in controls}
    size_effects["The word"] = compute_size_effects(within_replicates)
    size_effects = pd.concat(size_effects, names=["held_fixed", "pair"])
    nlf_size_effect = compute_size_effects(frequency_replicates["NLF-Human"]["Spearman"]).iloc[0]

# %% tags=["hide-input", "data-fall_with_size"]
if model_pairs:
    show_interval_table(
        size_effects,
        "held_fixed",
        "The fall in correlation with size, by what is held fixed. The last column is Pearson's, "
        "within a word.",
        3,
        fold="The fall under each control",
    )
    raw_effects, partial_effects = size_effects.loc["Nothing"], size_effects.loc["+ length"]
    within_effect = size_effects.loc["The word"].iloc[0]
    chapter.show_text(
        f"""**Frequency accounts for much of the fall.** For {raw_effects.index[0]} it is
        {format_estimate(raw_effects.iloc[0])}, and with frequency and length held fixed it is
        {format_estimate(partial_effects.iloc[0])}. The correlation with frequency itself falls by
        {format_estimate(nlf_size_effect)}.""",
        holds=(partial_effects.estimate < 0.6 * raw_effects.estimate).all(),
    )
    chapter.show_text(
        f"""What is left may be frequency that wordfreq measures badly. Within one word, where no
        such error can help, that pair's fall is {format_estimate(within_effect)}, which may be
        nothing.""",
        holds=within_effect.low < 0,
    )
else:
    chapter.show_text(
        "No two of the chosen models are from one family, so there is no pair to compare."
    )

# %% [markdown]
# ## Genre
#
# Does the order of the predictors hold in every kind of text?


# %%
def compute_main_correlations(resamples):
    return {
        "NLF-Human": resamples.spearman("NLF-Human", "novelty"),
        "Surprisal": resamples.spearman(main_model, "novelty"),
        "Surprisal, controlled": resamples.spearman(main_model, "novelty", controls["+ length"]),
    }


genre_intervals, genre_differences = {}, {}
for genre, genre_words in words.groupby("genre"):
    correlations = bootstrap_fragments(compute_main_correlations, genre_words)
    genre_intervals[genre] = percentile_interval(correlations)
    genre_differences[genre] = correlations["NLF-Human"] - correlations["Surprisal"]
genre_intervals = pd.concat(genre_intervals, names=["genre", "predictor"])
genre_advantage = percentile_interval(pd.DataFrame(genre_differences))

# %% tags=["hide-input", "data-genres"]
fig, ax = plt.subplots()
colours = {"NLF-Human": "frequency", "Surprisal": "model", "Surprisal, controlled": "second model"}
fragment_counts = words.groupby("genre").fragment.nunique()
tick_labels = {genre: f"{genre}\n{count} fragments" for genre, count in fragment_counts.items()}
for offset, (name, colour) in zip([-0.2, 0, 0.2], colours.items(), strict=True):
    intervals = genre_intervals.xs(name, level="predictor").rename(tick_labels)
    draw_dot_plot(ax, intervals, COLOURS[colour], offset)
    ax.plot([], [], "o", color=COLOURS[colour], label=name)
ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
ax.set(xlabel="Spearman's correlation with novelty")
fig.legend(loc="outside upper center", ncols=3)
chapter.show_figure(
    fig,
    f"Frequency leads {main_model}'s surprisal, by a paired interval that excludes zero, in "
    "every genre. Controlled means with frequency and length held fixed.",
    "Dot plot with intervals of three correlations with novelty in each of four genres.",
    holds=(genre_advantage.low > 0).all(),
)

# %% [markdown]
# ## Three things to remember
#
# 1. A word that is surprising in its context is usually rare in any context. A raw correlation with
#    surprisal is therefore no evidence that context matters.
# 2. Context does matter a little: people rate one and the same word as more novel where the model
#    expects it less.
# 3. Larger models fit these ratings worse, in good part because they have moved further from word
#    counts.
#
# ## Limits

# %% tags=["hide-input"]
oov_count = (words["NLF-Human"] == OOV_NLF).sum()
chapter.show_text(f"""Words are spelt here as in the corpus, and wordfreq lacks {oov_count} of them;
    these get the paper's value of {OOV_NLF} nats. The authors' list drops the hyphen or space from
    a few compounds, so it has more unknown words.""")

# %% [markdown]
# - None of this shows that larger models estimate predictability badly. It shows what these
#   *ratings* track. Ratings that set originality apart from rarity might favour other models.
# - A control removes only frequency *as measured*. Part of a partial correlation may be frequency
#   that wordfreq missed, such as that of a word's metaphorical sense.
# - Raters saw the whole sentence. The models see only what comes before the word.
# - The bootstrap resamples fragments, not word forms or raters, and it holds each form's mean fixed
#   in the fourth control. With only a dozen or two fragments, a genre's interval is rough.
# - The Pile unigram is not the paper's NLF-LM, which counts a word's whole token sequence in the
#   data seen up to a checkpoint. The [next chapter](training_dynamics.ipynb) counts that.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Surprisal correlates with novelty at 0.45, and frequency at 0.66. What does that alone show?",
    2,
    [
        (
            "Surprisal adds nothing to frequency.",
            "A weaker predictor can still add something. Only a control can tell.",
        ),
        (
            "Context makes a metaphor novel.",
            "Surprisal might owe all of its correlation to frequency.",
        ),
        (
            "Frequency is the better single predictor.",
            "That is all that it shows. What surprisal adds is another question.",
        ),
    ],
)
show_quiz(
    "Why do we resample fragments of text, and not single words?",
    0,
    [
        (
            "Words of one text are alike, so they hold less evidence than their number suggests.",
            "Resampling words would give intervals that are too narrow.",
        ),
        (
            "It is faster.",
            "It may be, but the reason is that words of one text are not independent.",
        ),
        (
            "It removes the effect of frequency.",
            "Resampling measures uncertainty. It holds nothing fixed.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** A long word has more tokens to sum over, and it tends to be rare. Does frequency
# still lead among words of at most five letters?
#
# <details><summary>Solution</summary>
#
# Resample the short words, and look at the interval of the paired difference.
#
# ```python
# correlations = bootstrap_fragments(compute_main_correlations, words[words.length <= 5])
# correlations["Difference"] = correlations["NLF-Human"] - correlations["Surprisal"]
# print(percentile_interval(correlations))
# ```
#
# </details>
#
# **2.** How much narrower would the interval for NLF-Human be if we treated words as independent?
#
# <details><summary>Solution</summary>
#
# Make each word a cluster of its own. The ratio below is how much that would overstate precision.
#
# ```python
# correlations = bootstrap_fragments(compute_main_correlations, words.assign(fragment=words.index))
# unclustered = percentile_interval(correlations).loc["NLF-Human"]
# clustered = novelty_intervals.loc["Spearman", "NLF-Human"]
# print((clustered.high - clustered.low) / (unclustered.high - unclustered.low))
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
tables = {
    "novelty": novelty_intervals,
    "lead": frequency_advantage,
    "published": comparison,
    "partial": partial_intervals,
    "within_word": within_intervals,
    "genres": genre_intervals,
    "matched_auc": auc_intervals.rename_axis(["pairs", "predictor"]),
    "regression": coefficients,
    "frequency": pd.concat(frequency_intervals, names=["frequency", "statistic", "model"]),
    "scores": words[predictors].rename_axis("item"),
}
sample_size = f"{len(words):,} words"
provenance.report_findings(
    f"wordfreq, {sample_size}",
    {
        "human": novelty_intervals.loc["Spearman", "NLF-Human"],
        "human_auc": novelty_intervals.loc["AUC", "NLF-Human"],
    },
)
provenance.report_findings(
    f"best of {len(model_labels)} models, {sample_size}",
    {"lead": frequency_advantage.loc["Spearman", "NLF-Human"]},
)
provenance.report_findings(
    f"{main_model}, {sample_size}",
    {
        "surprisal": novelty_intervals.loc["Spearman", main_model],
        "controlled": partial_rho,
        "added": 100 * (full_r2 - baseline_r2),
    },
)
provenance.report_findings(
    f"{main_model}, {len(repeated_words):,} uses", {"within": within_intervals.loc[main_model]}
)
for small, large in model_pairs[:1]:
    tables["fall_with_size"] = size_effects
    provenance.report_findings(
        f"{small} − {large}, {sample_size}",
        {
            "fall": size_effects.loc["Nothing"].iloc[0],
            "fall_within": size_effects.loc["The word"].iloc[0],
            "fall_controlled": size_effects.loc["+ length"].iloc[0],
            "fall_with_frequency": nlf_size_effect,
        },
    )
chapter.finish(**tables)
