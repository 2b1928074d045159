# %% [markdown]
# # How much Cantonese training does it take?
#
# In the [last chapter](cantonese_reading.ipynb)'s paper, heavy adaptation to Cantonese helped a
# model to predict reading, and light adaptation did not. It is tempting to conclude that the
# *amount* is what matters. But the two adapted models also differ in size, vocabulary, data and
# instruction tuning, as the authors point out.
#
# With models small enough to train ourselves, we can do the experiment: start from one model of
# Standard Chinese, give it growing doses of Cantonese, and change nothing else.
#
# **More Cantonese made our models far better at predicting Cantonese text, but even the largest
# dose brought no clear gain in predicting total reading time.** Our tests do not separate context from
# properties of the word, such as its stroke count, so they leave open whether the models use context
# more like readers do.
#
# **You will learn** to design a dose-response experiment with a control, to compare perplexity
# across vocabularies, and to read a null result. Reading takes about 15 minutes. The chapter
# downloads 3 MB of data, and 22 MB more if you train the models.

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
# Steps of further training. Other values than the stored ones train new models.
doses = "8,32,128,512"  # @param {type:"string"}
# Steps of training for the base model.
base_steps = 2048  # @param {type:"integer"}
# Each seed trains a whole family of models.
training_seeds = "0,1"  # @param {type:"string"}
# "sentence" keeps a sentence's rows in one fold. "paper" shuffles rows, which leaks.
folds = "sentence"  # @param ["sentence", "paper"]
# Each seed is another split into five folds.
fold_seeds = "42"  # @param {type:"string"}
# A Dask scheduler's address or file, to fit the regressions on a cluster.
scheduler = ""  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
n_resamples = 2000  # @param {type:"integer"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# True ignores stored runs and the cache, and takes about half an hour on two cores.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter
from improbable_book.parameters import make_choice_rule, make_integer_list_rule, make_integer_rule

chapter = Chapter(
    "adaptation_depth",
    globals(),
    doses=make_integer_list_rule("[1-9][0-9]{0,4}", "numbers of steps from 1 to 99,999"),
    base_steps=make_integer_rule(1, 100_000),
    folds=make_choice_rule("sentence", "paper"),
)

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from improbable_book import provenance
from improbable_book.datasets import load_cantonese_reading, load_parallel_sentences
from improbable_book.display import COLOURS, format_estimate, show_interval_table, show_quiz
from improbable_book.experiments import (
    BASE_RECIPE,
    AdaptationRuns,
    CatBoostExperiment,
    add_refit_noise,
    build_character_tokenizer,
    estimate_refit_noise,
    score_with_count_models,
)
from improbable_book.stats import LinearTest, bootstrap_pooled_means, percentile_interval

config = chapter.config
outcomes, iterations = ["FFD", "SFD", "TFD"], 1000
if sample:
    doses, base_steps, training_seeds, iterations, n_resamples = [1, 2], 2, [0], 2, 100

# %% [markdown]
# ## The design
#
# The **base** is a GPT-2 that reads one character at a time, trained on Standard Chinese Wikipedia.
# Three **arms** go on from it, with the same optimiser and for the same numbers of steps:
#
# | Arm | Trains on | Vocabulary |
# |---|---|---|
# | Control | Standard Chinese Wikipedia that the base has not seen | The base's |
# | Cantonese | Cantonese Wikipedia | The base's |
# | Extended | The same Cantonese, in the same order | With Cantonese's common characters added |
#
# Cantonese minus Control is the effect of the *language*, since both have had as much training.
# Extended minus Cantonese is the effect of the *vocabulary*. All text is converted to Hong Kong's
# characters, and any document that names *The Little Prince* is dropped.
#
# One detail makes the arms comparable. A model that lumps all unknown characters into one token gets
# them almost free, so its perplexity looks better than it is. Ours spell an unknown character in
# bytes instead, and pay for every one:

# %%
base_tokenizer = build_character_tokenizer("我去")
extended_tokenizer = build_character_tokenizer("我去哋")
print(base_tokenizer.tokenize("我哋去"), extended_tokenizer.tokenize("我哋去"), sep="\n")

# %% [markdown]
# The text means *we go*. The first tokenizer lacks the Cantonese character 哋, so it spells it in
# three bytes, and the model must predict each of them.
#
# Each model is asked two things. How surprising is held-out text, in Cantonese and in Standard
# Chinese? And what are its lexical surprisal, entropy before and entropy reduction for the words
# that people read? `score_held_out` and `score_words` compute these for the base and for every arm at
# every dose.

# %%
words, rows, baseline = load_cantonese_reading(sample)
held_out = load_parallel_sentences(sample)

runs_by_seed = {s: AdaptationRuns(config, base_steps, doses, s, device) for s in training_seeds}
held_out_bits = {s: runs.score_held_out(held_out) for s, runs in runs_by_seed.items()}
word_measures = {s: runs.score_words(words) for s, runs in runs_by_seed.items()}

# %% tags=["hide-input"]
training_info = held_out_bits[training_seeds[0]].attrs
vocabulary_size, parameter_count = training_info["sizes"]["base"]
added_token_count = training_info["sizes"]["extended"][0] - vocabulary_size
corpus_lengths, tokens_per_step = training_info["characters"], BASE_RECIPE.tokens_per_step
chapter.show_text(f"""**These are our miniatures, not the paper's models.** The base has 2 layers of width
    128, and {parameter_count:,} parameters. It took {base_steps:,} steps of {tokens_per_step:,}
    tokens on {corpus_lengths["base"]:,} characters. Its vocabulary has {vocabulary_size:,} tokens, and the
    extension adds {added_token_count:,} characters that occur at least 10 times
    in the Cantonese.""")
chapter.show_text(f"""The doses run from {doses[0] * tokens_per_step:,} to {doses[-1] * tokens_per_step:,} tokens,
    drawn from {corpus_lengths["cantonese"]:,} characters of Cantonese or {corpus_lengths["control"]:,} of
    Standard Chinese. A larger dose continues a smaller one. The whole family is trained with each of
    {len(training_seeds)} seeds, and one family took {training_info["training_seconds"] / 60:.0f} minutes.""")

# %% [markdown]
# ## Does it learn Cantonese?
#
# The held-out sentences come from a treebank of Hong Kong films and council meetings (Wong, Leung
# and colleagues), in which the same things are said in both languages. **Perplexity** here is 2 to
# the power of the mean surprisal for each *character*, so it does not depend on the vocabulary. We
# average over the training seeds, and resample sentences. A sentence of 10 characters that costs 80 bits
# has a perplexity of $2^8 = 256$: the model is as unsure as if it chose each character among 256.

# %%
mean_bits = sum(bits.astype(float) for bits in held_out_bits.values()) / len(held_out_bits)
perplexity_replicates = {}
for language in held_out:
    sums, lengths = mean_bits[language].unstack(["arm", "dose"]), held_out[language].str.len()
    perplexity_replicates[language] = 2 ** bootstrap_pooled_means(sums, lengths, n_resamples, seed)
perplexity = percentile_interval(
    pd.concat(perplexity_replicates, axis=1, names=["language"])
).sort_index()
max_dose = doses[-1]

# %% tags=["hide-input", "data-perplexity"]
ARM_STYLES = {
    "control": ("Control", "neutral", "s"),
    "cantonese": ("Cantonese", "second model", "^"),
    "extended": ("Extended", "model", "o"),
    "colloquial": ("Colloquial", "extra", "D"),
}
WIKIPEDIA_ARMS = ["control", "cantonese", "extended"]


def draw_dose_curves(ax, intervals):
    """Plot each arm's `intervals` against the dose, with the base model at dose 0."""
    for index, arm in enumerate(WIKIPEDIA_ARMS):
        _, colour, marker = ARM_STYLES[arm]
        curve = pd.concat([intervals.loc["base"], intervals.loc[arm]])
        x = np.arange(len(curve)) + 0.1 * (index - 1) * (curve.index > 0)
        ax.plot(x, curve.estimate, f"{marker}-", color=COLOURS[colour], markersize=4, linewidth=1)
        ax.vlines(x, curve.low, curve.high, color=COLOURS[colour], linewidth=1)
    ax.set_xticks(range(len(doses) + 1), [0, *doses])


def add_arm_legend(fig, arms):
    for arm in arms:
        label, colour, marker = ARM_STYLES[arm]
        fig.axes[0].plot([], [], f"{marker}-", color=COLOURS[colour], label=label)
    fig.legend(loc="outside upper center", ncols=3)
    fig.supxlabel(f"Dose (steps of {BASE_RECIPE.tokens_per_step:,} tokens)", fontsize="medium")


fig, axes = plt.subplots(1, 2, sharey=True)
for ax, language, title in zip(axes, held_out, ["Cantonese", "Standard Chinese"], strict=True):
    draw_dose_curves(ax, perplexity.loc[language])
    ax.set(title=f"Held-out {title}", yscale="log")
axes[0].set(ylabel="Perplexity per character")
add_arm_legend(fig, WIKIPEDIA_ARMS)
base_perplexity = perplexity.estimate["cantonese", "base", 0]
final_perplexity = perplexity.estimate["cantonese"].xs(max_dose, level="dose")
chapter.show_figure(
    fig,
    f"On {len(held_out):,} Cantonese sentences the base's perplexity is {base_perplexity:,.0f}. After the "
    f"largest dose it is {final_perplexity['control']:,.0f} in the control, "
    f"{final_perplexity['cantonese']:,.0f} with Cantonese, and {final_perplexity['extended']:,.0f} with "
    "the extended vocabulary too.",
    "Two line charts of perplexity against dose, with a line for each arm.",
)

# %% [markdown]
# Both effects are ratios within a resample. Below 1 means that the change helped.

# %%
EFFECTS = {"Language": ("cantonese", "control"), "Vocabulary": ("extended", "cantonese")}
ratios = {
    (language, effect): replicates[arm] / replicates[reference_arm]
    for language, replicates in perplexity_replicates.items()
    for effect, (arm, reference_arm) in EFFECTS.items()
}
ratios = percentile_interval(pd.concat(ratios, axis=1, names=["language", "effect"])).sort_index()

# The same ratios for each training seed, at max_dose.
bits_by_seed = [
    bits.cantonese.xs(max_dose, level="dose").groupby("arm").sum()
    for bits in held_out_bits.values()
]
perplexity_by_seed = 2 ** (pd.DataFrame(bits_by_seed) / held_out.cantonese.str.len().sum())
language_ratios, vocabulary_ratios = (
    perplexity_by_seed[arm] / perplexity_by_seed[reference_arm]
    for arm, reference_arm in EFFECTS.values()
)

# %% tags=["hide-input", "data-perplexity_ratios"]
show_interval_table(
    ratios.loc["cantonese"].rename(lambda dose: f"{dose} steps", level="dose"),
    "effect",
    "Ratios of Cantonese perplexity, by dose.",
    fold="The ratios at every dose",
)
final_ratios = ratios.xs(max_dose, level="dose")
chapter.show_text(
    f"""At the largest dose, training on Cantonese **lowers Cantonese perplexity**, to
    {final_ratios.estimate["cantonese", "Language"]:.2f} times the control's. Extending the vocabulary lowers
    it further. The model pays for this with a higher perplexity on Standard Chinese.""",
    holds=(final_ratios.high["cantonese"] < 1).all()
    and final_ratios.low["standard", "Language"] > 1,
)
chapter.show_text(f"""The intervals leave out the luck of training. Seed by seed, the ratios at that dose run from
    {language_ratios.min():.2f} to {language_ratios.max():.2f} for the language, and from
    {vocabulary_ratios.min():.2f} to {vocabulary_ratios.max():.2f} for the vocabulary.""")

# %% [markdown]
# ## A wider range of models
#
# Our miniatures are still poor models of *The Little Prince*. If they fail to predict reading, that
# may only show that none of them is good enough. So we widen the range in two ways.
#
# A **count model** predicts each character from the three before it, by how often they came together
# in its text, with Kneser-Ney smoothing for what it has not seen. If 我哋去 was followed by 飲 in 3 of its 10
# occurrences, 飲 gets about 0.3, with a little set aside for characters not yet seen there. It trains in seconds. We give count
# models the same base text and the same doses. Each dose's model is mixed with the base's, by the
# weight that suits the held-out sentences above, so nothing is tuned on the text that people read.
# After seeing the results we added two unmixed models, each of all of one kind of Cantonese, in case
# the mixing was hiding an effect.
#
# The **colloquial** arm trains on everyday Cantonese, from a parallel corpus, read sentences and talk.
# It changes the genre as well as the language, so it is an arm of its own. We drop any of its sentences
# that overlaps the held-out ones or the story. One miniature goes on with this text too.

# %%
first_seed = training_seeds[0]
surprisal = {("Miniature", s): measures.surprisal for s, measures in word_measures.items()}
colloquial_surprisal = {"colloquial": runs_by_seed[first_seed].score_colloquial_arm(words)}
surprisal["Miniature", first_seed] = pd.concat(
    [surprisal["Miniature", first_seed], pd.concat(colloquial_surprisal, names=["arm"])]
)
surprisal["Count model", 0] = score_with_count_models(config, words, doses)
surprisal = pd.concat(surprisal, names=["kind", "seed"]).unstack("row").T.set_axis(words.index)

MODEL_KEYS = ["kind", "arm", "dose"]
bits_per_character = surprisal.astype(float).sum() / words.target.str.len().sum()
story_perplexity = 2 ** bits_per_character.groupby(MODEL_KEYS).mean()

# %% [markdown]
# ## Does it predict reading better?
#
# We use the last chapter's linear test: how far the surprisal of a word, and of the one before, lowers
# the held-out squared error. Where a model was trained with several seeds, we average their gains.

# %%
linear_test = LinearTest(words, rows, baseline, outcomes)
linear_replicates = linear_test.compute_gains(dict(surprisal.items()), n_resamples, seed)
linear_replicates = linear_replicates.rename_axis(columns=[*surprisal.columns.names, "outcome"])
linear_replicates = linear_replicates.T.groupby([*MODEL_KEYS, "outcome"]).mean().T
linear_gains = percentile_interval(linear_replicates)

# %% tags=["hide-input", "data-linear_test"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.8))
tfd_gains = linear_gains.estimate.xs("TFD", level="outcome")
for kind, line_style, fill_style in [("Miniature", "-", "full"), ("Count model", "--", "none")]:
    for ax, values in zip(axes, [story_perplexity[kind], tfd_gains[kind]], strict=True):
        for arm, (_, colour, marker) in ARM_STYLES.items():
            style = {"color": COLOURS[colour], "marker": marker, "fillstyle": fill_style}
            style |= {"linestyle": line_style, "markersize": 4, "linewidth": 1}
            if arm in values:
                ax.plot([*values["base"], *values[arm]], **style)
            if f"{arm} alone" in values:
                ax.plot(len(doses) + 1, values[f"{arm} alone"].iloc[0], **style)
    axes[0].plot([], [], line_style, color="black", linewidth=1, label=kind)
for ax in axes:
    ax.set_xticks(range(len(doses) + 2), [0, *doses, "All,\nunmixed"])
axes[0].set(yscale="log", ylabel="Perplexity on the story")
axes[1].set(ylabel="Gain on TFD (%)")
add_arm_legend(fig, ARM_STYLES)
gain_changes = tfd_gains.xs(max_dose, level="dose").sub(
    tfd_gains.xs("base", level="arm").droplevel("dose")
)
chapter.show_figure(
    fig,
    f"Perplexity runs from {story_perplexity.max():,.0f} down to {story_perplexity.min():,.0f}, but beyond "
    "the smallest dose the gain on total reading time mostly falls. At the largest dose, every arm that "
    "trains on Cantonese is below its base, and the colloquial arms are lowest. The gains are drawn "
    "without their intervals.",
    "Two line charts against dose, of perplexity and of reading-time gain, for miniatures and count models.",
    holds=(gain_changes.drop("control", level="arm") < 0).all()
    and all(arm == "colloquial" for _, arm in gain_changes.groupby("kind").idxmin()),
)

# %% [markdown]
# Each gain has a wide interval, but much of the width is shared: an easy sentence is easy for every
# model. Paired differences are sharper. **Our main comparison is the effect of the language in the count
# models, on TFD, at the largest dose.** The rest of the table is there to be explored. *Genre* is the
# colloquial arm minus the one that read Cantonese Wikipedia with the same kind of vocabulary.

# %%
COMPARISONS = {
    ("Count model", "Language"): ("cantonese", "control"),
    ("Count model", "Genre"): ("colloquial", "cantonese"),
    ("Miniature", "Language"): ("cantonese", "control"),
    ("Miniature", "Vocabulary"): ("extended", "cantonese"),
    ("Miniature", "Genre"): ("colloquial", "extended"),
}
final_replicates = linear_replicates.xs(max_dose, level="dose", axis=1)
linear_effects = {
    (kind, effect): final_replicates[kind, arm] - final_replicates[kind, reference_arm]
    for (kind, effect), (arm, reference_arm) in COMPARISONS.items()
}
linear_effects = percentile_interval(pd.concat(linear_effects, axis=1, names=["kind", "effect"]))

# %% tags=["hide-input", "data-linear_effects"]
show_interval_table(
    linear_effects, "outcome", "Effects on the gain at the largest dose, in percentage points."
)
primary_effect = linear_effects.loc["Count model", "Language", "TFD"]
final_story_perplexity = story_perplexity.xs(max_dose, level="dose")
count_perplexity = final_story_perplexity["Count model"]
chapter.show_text(
    f"""Cantonese takes the count model's perplexity from {count_perplexity["control"]:,.0f} to
    {count_perplexity["cantonese"]:,.0f}, and changes its gain on TFD by {format_estimate(primary_effect, 2)} points.
    **We see no benefit, and can rule out one of more than {primary_effect.high:.2f} points.** A smaller one
    could have been missed, and that is about the size of these models' own gains.""",
    holds=primary_effect.low < 0 < primary_effect.high
    and tfd_gains["Count model"].max() < 1.5 * primary_effect.high,
)
genre_effects = linear_effects.xs("Genre", level="effect").xs("FFD", level="outcome")
chapter.show_text(
    f"""Two effects in the table are clearly negative. **On first fixations, the colloquial arm does worse than
    the Wikipedia arm,** by {-genre_effects.estimate["Count model"]:.2f} points for the count models and by
    {-genre_effects.estimate["Miniature"]:.2f} for the miniatures, although it predicts the story better. These are
    two of {len(linear_effects)} comparisons, and neither was our main one.""",
    holds=(genre_effects.high < 0).all()
    and (linear_effects.high < 0).sum() == 2
    and all(final_story_perplexity.groupby("kind").idxmin().str[1] == "colloquial"),
)

# %% [markdown]
# A falling gain need not mean that a model has become less like a reader. The last chapter showed that a
# word's stroke count gains about as much as these models do, or more, with no context at all. A poor model's surprisal
# may mostly mark rare and complicated characters, and training may weaken that signal. This test cannot
# separate such a change from a change in the use of context.

# %% [markdown]
# ### With the paper's trees
#
# For comparison with the paper, we also give CatBoost all three of each miniature's measures. Its gain
# is in milliseconds of MAE, and its intervals include the luck of its fits. `run_checkpoints`
# cross-validates the baseline alone, and then with the measures of each arm at each dose.


# %%
def bootstrap_gains(errors):
    """Resample the sentences of `errors`, and return each checkpoint's gain over the baseline."""
    sums = errors.pivot_table("error", "sentence", ["predictors", "outcome"], "sum")
    gains = {
        (outcome, name.split()[0], int(name.split()[1])): sums["baseline", outcome] - error
        for (name, outcome), error in sums.drop(columns="baseline", level=0).items()
    }
    gains = pd.DataFrame(gains).rename_axis(columns=["outcome", "arm", "dose"]) / len(fold_seeds)
    return bootstrap_pooled_means(gains, rows.groupby("sentence").size(), n_resamples, seed)


experiment = CatBoostExperiment(config, rows, baseline, iterations, scheduler)
replicates_by_seed = {
    s: bootstrap_gains(experiment.run_checkpoints(runs, words, folds, fold_seeds))
    for s, runs in runs_by_seed.items()
}
mean_replicates = (sum(replicates_by_seed.values()) / len(runs_by_seed)).sort_index(axis=1)
refit_noise = estimate_refit_noise(config, iterations, scheduler)[folds]
noise_sds = refit_noise[mean_replicates.columns.get_level_values("outcome")]
fit_count = len(runs_by_seed) * len(fold_seeds)
gain_replicates = add_refit_noise(mean_replicates, noise_sds / np.sqrt(fit_count), seed)
gain_replicates = pd.concat({"CatBoost": gain_replicates}, axis=1, names=["fit"])

level_order = ["arm", "dose", "fit", "outcome"]
replicates_by_arm = gain_replicates.reorder_levels(level_order, axis=1).sort_index(axis=1)
effects = {
    name: replicates_by_arm[arm] - replicates_by_arm[reference_arm]
    for name, (arm, reference_arm) in EFFECTS.items()
}
final_effects = {name: effect[max_dose] for name, effect in effects.items()}
final_effects["Dose"] = effects["Language"][max_dose] - effects["Language"][doses[0]]
final_effects = percentile_interval(pd.concat(final_effects, axis=1, names=["effect"]))

# %% tags=["hide-input", "data-largest_dose"]
show_interval_table(
    final_effects.droplevel("fit"),
    "outcome",
    "Effects on CatBoost's gain in ms, at the largest dose. Dose is the effect of the language there, "
    "minus its effect at the smallest dose.",
    fold="The effects under the trees",
)
language_effect = final_effects.loc["Language", "CatBoost", "TFD"]
interval_width = language_effect.high - language_effect.low
chapter.show_text(
    f"""On TFD the trees see no effect, but they could hardly have seen one. The interval for the language
    is {interval_width:.1f} ms wide, and the paper's own largest contrast is 0.43 ms.""",
    holds=(final_effects.low * final_effects.high).xs("TFD", level="outcome").max() < 0
    and interval_width > 0.43,
)

# %% [markdown]
# ## Three things to remember
#
# 1. To learn what a dose of Cantonese does, compare it with the same dose of something else. More
#    training of any kind changes a model.
# 2. A lower perplexity does not guarantee a larger gain. As our models learned Cantonese, their gain
#    in the linear test fell, although that test mixes context with properties of the word.
# 3. A null result is only as good as its interval. Ours leaves room for a modest benefit.
#
# ## Limits
#
# - Neither test holds the word itself fixed, so a gain may come from its spelling and not from its context.
# - These models are far smaller than even the paper's small pair, and its large pair is thousands of
#   times larger. A larger dose or a larger model may behave differently. Instruction tuning is not
#   tested at all.
# - The intervals take the trained models as given. The colloquial miniature and the count models were
#   each trained once.
# - A miniature's perplexity can pass the size of its vocabulary, since an unknown character costs three
#   tokens.
# - A dose is a number of tokens. Without the extension some characters take three, so that arm
#   reads slightly less text. The extension is chosen from all of an arm's text, whatever the dose.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Why does the control arm go on training on Standard Chinese?",
    1,
    [
        (
            "To keep the model from forgetting it.",
            "The control is a separate model. It does not protect the others.",
        ),
        (
            "To separate the effect of Cantonese from that of more training.",
            "Both arms take the same steps, so only the language differs.",
        ),
        ("To make its vocabulary larger.", "Its vocabulary stays the base's."),
    ],
)
show_quiz(
    "A model maps every unknown character to one token. What happens to its perplexity on Cantonese?",
    0,
    [
        (
            "It looks better than it is.",
            "It is rewarded for predicting that some unknown character comes, without saying which.",
        ),
        (
            "It looks worse than it is.",
            "Guessing one common token is easier than guessing the right rare character.",
        ),
        (
            "Nothing, since perplexity is per character.",
            "The text that it predicts is then an easier one than the real text.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Does adaptation make surprisal more like Cantonese word frequency?
#
# <details><summary>Solution</summary>
#
# ```python
# frequency = baseline["Frequency"].iloc[:, 0].groupby(rows.nr_row).first()
# print(surprisal["Count model"].corrwith(-frequency, method="spearman").round(2))
# ```
#
# </details>
#
# **2.** Across all the models, does lower perplexity go with a larger gain? Why would an interval
# for this correlation be hard to trust?
#
# <details><summary>Solution</summary>
#
# The models are not independent: those of a family share one base, and each dose continues the last.
#
# ```python
# gains_by_outcome = linear_gains.estimate.unstack("outcome")
# print(gains_by_outcome.corrwith(-story_perplexity, method="spearman").round(2))
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
gains_by_seed = pd.concat(
    {(s, "CatBoost"): replicates.iloc[0] for s, replicates in replicates_by_seed.items()},
    names=["training_seed", "fit"],
)
model_description = f"miniatures of {len(training_seeds)} seeds"
provenance.report_findings(
    f"{model_description}, {len(held_out):,} sentences",
    {effect.lower(): ratios.loc["cantonese", effect, max_dose] for effect in EFFECTS},
)
provenance.report_findings(
    f"{model_description}, {len(rows):,} rows",
    {
        f"{effect.lower()}_{fit.lower()}_{outcome}": row
        for (effect, fit, outcome), row in final_effects.iterrows()
    },
)
for (kind, effect, outcome), row in linear_effects.iterrows():
    provenance.report_findings(
        f"{kind.lower()}s, {len(rows):,} rows",
        {f"{effect}_{kind.split()[0]}_".lower() + outcome: row},
    )
chapter.finish(
    perplexity=perplexity,
    perplexity_ratios=ratios,
    gains=percentile_interval(gain_replicates),
    effects=percentile_interval(pd.concat(effects, axis=1, names=["effect"])),
    largest_dose=final_effects,
    gains_by_seed=gains_by_seed.to_frame("gain"),
    linear_test=linear_gains.join(story_perplexity.rename("perplexity")),
    linear_effects=linear_effects,
)
