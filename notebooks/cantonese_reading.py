# %% [markdown]
# # Do model measures predict Cantonese eye movements?
#
# A reader's eyes rest longer on a word that is hard to predict. Language models have been tested on
# this mostly in English. Written Cantonese has far less text to learn from, so its models begin as
# models of Standard Chinese and are then *adapted*. Does adapting make them better models of
# Cantonese readers?
#
# Zhang, Chersoni and Momenian (2026) tried two pairs. A large model with long Cantonese training
# beat its base; a small one with light training did not. All gains were under 2%. We rebuild their
# analysis on the same eye movements, and then put the question to a more sensitive test.
#
# **In that test, which we chose afterwards, surprisal lowers the squared error by about one
# percent at most. Counting a word's strokes gains much of that without any context, so the test cannot
# say whether a Cantonese model predicts readers better than an English one.**
#
# **You will learn** four measures of expectation, how to test a predictor by cross-validation, and
# how the choice of folds can flatter it. Reading takes about 30 minutes. The chapter downloads
# Pythia-70M and 6 MB of data.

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
# Hub ids or directories, separated by commas, or "paper" for the paper's four models.
# Its two 7B models run in bfloat16, one at a time, and need a GPU with 24 GB.
# "authors" downloads the measures that its authors released for them, and needs no GPU.
models = "EleutherAI/pythia-70m"  # @param {type:"string"}
# True adds POS surprisal for those models, which is slow without a GPU. "paper" always has it.
pos_surprisal = False  # @param {type:"boolean"}
# Further models for the linear test alone, or "none".
linear_models = "EleutherAI/pythia-410m,EleutherAI/pythia-1.4b,HuggingFaceTB/SmolLM2-135M"  # @param {type:"string"}
# A table of your own measures: nr_row, any of the four measures, and optionally model.
measures_file = ""  # @param {type:"string"}
# The encoding of that file.
encoding = "utf-8"  # @param {type:"string"}
# The models whose predictors are left out one by one, by the names that the page shows.
ablate = "Base miniature,Adapted miniature"  # @param {type:"string"}
# Each seed is another split into five folds.
fold_seeds = "42,43,44,45,46"  # @param {type:"string"}
# The same for the ablation, where each seed takes 225 fits for each model.
ablation_seeds = "42,43,44,45,46"  # @param {type:"string"}
# A Dask scheduler's address or file, to fit the regressions on a cluster.
scheduler = ""  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
dtype = "float32"  # @param {type:"string"}
n_resamples = 2000  # @param {type:"integer"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# True ignores stored runs and the cache, and takes about two hours on two cores.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter
from improbable_book.parameters import NAMES_RULE

chapter = Chapter("cantonese_reading", globals(), linear_models=NAMES_RULE, ablate=NAMES_RULE)

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
from catboost import CatBoostRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from helpers import load_model
from helpers.lm import compute_class_surprisal, score_targets, shorten_model_names
from improbable_book import provenance
from improbable_book.datasets import (
    count_strokes,
    load_cantonese_reading,
    load_published_table,
    load_user_measures,
)
from improbable_book.display import (
    COLOURS,
    draw_dot_plot,
    format_estimate,
    format_signed,
    show_coloured_words,
    show_interval_table,
    show_quiz,
    show_table,
)
from improbable_book.experiments import (
    AdaptationRuns,
    CatBoostExperiment,
    MeasureTables,
    add_refit_noise,
    compute_example_measures,
    compute_lexical_surprisal,
    estimate_refit_noise,
)
from improbable_book.stats import (
    LinearTest,
    assign_folds,
    bootstrap_pooled_means,
    compute_minimum_detectable_effect,
    percentile_interval,
)

config = chapter.config
chapter.set_input_file(measures_file)
outcomes, iterations, base_steps, dose = ["FFD", "SFD", "TFD"], 1000, 2048, 512
if sample:
    iterations, base_steps, dose, n_resamples = 2, 2, 2, 100
    fold_seeds = ablation_seeds = [42]
if sample or linear_models == ["none"]:
    linear_models = []
MEASURES = ["lexical_surprisal", "pos_surprisal", "entropy_before", "entropy_reduction"]
MEASURE_TITLES = ["Lexical surprisal", "POS surprisal", "Entropy before", "Entropy reduction"]
PREDICTOR_TITLES = dict(zip(MEASURES, MEASURE_TITLES, strict=True)) | {"all": "All measures"}

# %% [markdown]
# ## The eye movements
#
# In the MCFIX corpus (Li, Peng, Hsu and Chersoni 2023), 30 native speakers read a Cantonese
# translation of *The Little Prince*. Each part was read in two ways: **NR**, natural reading for
# understanding, and **TSR**, task-specific reading in search of an answer. A word has three times,
# each a mean over about 15 readers in which a skipped word counts as 0:
#
# - **FFD** is the duration of the first fixation on it,
# - **SFD** is that of the second, and
# - **TFD** is the total of all of them.

# %%
words, rows, baseline = load_cantonese_reading(sample)
user_measures = load_user_measures(measures_file, rows.nr_row, encoding) if measures_file else {}

# %% [markdown]
# Here is one sentence of it, in which the prince learns what a sheep will eat: *even flowers that
# have thorns*. The glosses are model-written. The surprisal is that of JED351, a Cantonese model
# which we meet below.

# %% tags=["hide-input"]
clause_rows = rows[(rows.task == "NR") & ((rows.sentence == 199) | sample)][:7]
display_table = clause_rows.join(words[["target", "JED351"]], on="nr_row").assign(
    gloss="–" if sample else ["even if", "have", "thorn", "(that)", "flower", "still", "eat"]
)
display_table = display_table[["target", "gloss", *outcomes, "JED351"]].set_axis(
    ["Word", "Gloss", *outcomes, "Surprisal"], axis=1
)
show_table(
    display_table,
    "From MCFIX (Li et al. 2023), in natural reading. Times are in ms, and the released surprisals in bits.",
    0,
    index=False,
)

# %% [markdown]
# The first word's surprisal is misleading. The released values charge each word for the punctuation
# *before* it, which here is the end of one quotation and the start of another.
#
# A time as short as the last word's does not mean a quick look. It means that most readers skipped the word.
# Over the whole corpus, what matters first is a word's length.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 3, sharey=True, figsize=(6.4, 2.6))
syllable_counts = baseline["Syllables"].iloc[:, 0].clip(upper=3)
for ax, outcome in zip(axes, outcomes, strict=True):
    for (task, task_rows), style in zip(rows.groupby("task"), ["o-", "s--"], strict=True):
        mean_times = task_rows.groupby(syllable_counts)[outcome].mean()
        ax.plot(mean_times, style, color=COLOURS["human"], label=task)
    ax.set(title=outcome, xlabel="Syllables")
    ax.set_xticks([1, 2, 3], ["1", "2", "3+"])
axes[0].set(ylabel="Mean duration (ms)")
axes[0].legend()
mean_tfd = rows.groupby(syllable_counts).TFD.mean()
chapter.show_figure(
    fig,
    f"{len(rows):,} observations of {rows.nr_row.nunique():,} words in {rows.sentence.nunique()} "
    f"sentences: the paper's sample of the corpus's {len(words):,} words. A word of one syllable is "
    f"fixated for {mean_tfd[1]:.0f} ms in all, and a word of two for {mean_tfd[2]:.0f} ms.",
    "Three line charts of mean fixation duration against word length, with a line for each task.",
)

# %% [markdown]
# ## Four measures of expectation
#
# Each is in bits, and uses only the sentence so far.
#
# | Measure | Asks |
# |---|---|
# | **Lexical surprisal** | How improbable was this word? |
# | **POS surprisal** | How improbable was a word of this part of speech? |
# | **Entropy before** | How unsure was the model of the next token, before the word? |
# | **Entropy reduction** | How much less unsure is it after the word? It may be negative. |
#
# POS surprisal needs the probability of every word that could have come. The candidates are the
# words of the Cifu lexicon (Lai and Winterstein 2020), tagged by PyCantonese. There is a catch:
# without spaces, the probability of 飲 (*drink*, a verb) includes that of 飲品 (*a drink*, a noun).
#
# Picture the words as a tree, in which each hangs below the word that it begins with. These
# probabilities are made up.
#
# | The text goes on with | Class | Probability | Less the words just below | Mass |
# |---|---|---|---|---|
# | 飲 *drink* | Verb | 0.30 | 0.10 + 0.05 | 0.15 |
# | └ 飲品 *a drink* | Noun | 0.10 | | 0.10 |
# | └ 飲茶 *have dim sum* | Verb | 0.05 | | 0.05 |
# | 茶 *tea* | Noun | 0.10 | 0.04 | 0.06 |
# | └ 茶杯 *teacup* | Noun | 0.04 | | 0.04 |
#
# A word's **mass** is what is left for the word itself. The nouns have 0.20 and so have the verbs,
# so a noun has a probability of one half, and a POS surprisal of 1 bit. Here is the same sum with a
# real model, for three of the words.

# %%
pythia = load_model("EleutherAI/pythia-70m", device=device)
lexicon = {"飲": "VERB", "飲品": "NOUN", "茶": "NOUN"}

word_scores = score_targets(pythia, ["我想"] * 3, lexicon, cache=config.cache)
p_drink, p_a_drink, p_tea = 2**-word_scores.surprisal
verb_mass, noun_mass = p_drink - p_a_drink, p_a_drink + p_tea
noun_surprisal = -np.log2(noun_mass / (verb_mass + noun_mass))

class_scores = compute_class_surprisal(
    pythia, lexicon, ["我想"], ["NOUN"], tolerance=0, cache=config.cache
)
assert np.isclose(class_scores.class_surprisal[0], noun_surprisal, atol=0.02)

# %% [markdown]
# The helper does this for a whole lexicon. It runs each shared beginning once, and leaves out
# branches too improbable to matter, with a bound on what that can change.
#
# ## The models
#
# The paper has two pairs, each a model of Standard Chinese and the same model after more training
# on Cantonese.
#
# | Pair | Base | Adapted | Cantonese training |
# |---|---|---|---|
# | Small | **CKIP**, a tiny GPT-2 | **JED351** | Light |
# | Large | **Qwen2.5-7B** | **CantoneseLLM-7B** | Heavy, with instruction tuning |
#
# Those four are one choice of `models`. By default we use three other sources:
#
# - Real surprisals that the corpus's authors released, from **JED351**, which is one of the paper's
#   four, and from **CLUE**, a GPT-2 for Standard Chinese. Each value includes the punctuation
#   between the previous word and this one, so they are not the paper's lexical surprisal.
# - **Pythia-70M**, an English model that has met little Chinese.
# - A pair of our own **miniatures**. The base is a character-level GPT-2 trained on Standard
#   Chinese. The adapted one is that model with Cantonese characters added and more training on
#   Cantonese Wikipedia, much as JED351 was made. The [next chapter](adaptation_depth.ipynb) trains them.
#
# With `models` set to `paper`, the chapter scores the paper's four, and with `authors` it reads the
# measures that their authors released. The default run uses neither, so apart from JED351's
# released surprisals, this page only quotes the paper's results for those models.

# %%
miniature_runs = AdaptationRuns(config, base_steps, [dose], 0, device)

measures = MeasureTables(config, words)
measures.add_released("JED351")
measures.add_released("CLUE")
first_model, *_ = measures.add_models(models, pos_surprisal, device, dtype)
BASE, ADAPTED = measures.add_miniatures(miniature_runs)
measures.add_tables(user_measures)

model_names, word_ids = list(measures), rows.nr_row.unique()
paper_values = load_published_table("cantonese_claims").set_index("claim").value
model_summary = {
    name: {
        "Mean lexical surprisal": table.reindex(word_ids, columns=MEASURES)[MEASURES[0]].mean(),
        "Words with a missing value": table.reindex(word_ids).isna().any(axis=1).sum(),
        "Words tokenised differently": table.attrs.get("splits_differ", np.nan),
    }
    for name, table in measures.items()
}
model_summary = pd.DataFrame(model_summary).T.rename_axis("model")

# %% tags=["hide-input", "data-models"]
show_table(
    model_summary.astype(dict.fromkeys(model_summary.columns[1:], "Int64")),
    "As in the paper, a word is tokenised apart from its context. The last column counts the words, "
    f"of {len(words):,}, for which tokenising the two together differs. The paper reports "
    f"{paper_values['Words tokenised differently, Qwen']:.0f} for Qwen.",
    digits=1,
    fold="The models' mean surprisal and tokenisation",
)
max_pruning_error = max(table.attrs.get("bound", 0) for table in measures.values())
chapter.show_text(f"""Pruning moved no POS surprisal by more than {max_pruning_error:.2g} bits. A word whose class has no
    candidates has no POS surprisal. CatBoost accepts missing values, so every model keeps every row.""")

# %% [markdown]
# Here is a model-written sentence: *Yesterday she drank a cup of milk tea at the café.*

# %%
example = pd.DataFrame(
    {
        "target": ["佢", "琴日", "喺", "茶餐廳", "飲", "咗", "一", "杯", "奶茶"],
        "gloss": ["she", "yesterday", "at", "café", "drink", "(done)", "one", "cup", "milk tea"],
        "pos": ["PRON", "ADV", "ADP", "NOUN", "VERB", "PART", "NUM", "NOUN", "NOUN"],
    }
)
example["context"] = example.target.cumsum().shift(fill_value="")
example_measures = compute_example_measures(config, example, miniature_runs)

# %% tags=["hide-input"]
example_surprisal = example_measures.lexical_surprisal
word_tables = [
    pd.DataFrame({"text_id": index, "word": example.target, "surprisal": example_surprisal[name]})
    for index, name in enumerate([BASE, ADAPTED])
]
reductions = (example_surprisal[BASE] - example_surprisal[ADAPTED]).set_axis(example.target)
show_coloured_words(
    pd.concat(word_tables),
    "Lexical surprisal in bits, under the base miniature (above) and the adapted one. Adapting "
    f"lowers it most for {', '.join(reductions.nlargest(3).index)}.",
    40,  # the surprisal of the darkest shade
)
display_table = example[["target", "gloss", "pos"]].set_axis(["Word", "Gloss", "Class"], axis=1)
display_table = display_table.join(example_measures.loc[ADAPTED].rename(columns=PREDICTOR_TITLES))
show_table(
    display_table, "The four measures in bits, from the adapted miniature.", digits=1, index=False
)

# %% [markdown]
# ## The test
#
# A measure is useful if it predicts reading times better than a **baseline** does alone. The
# baseline knows the task, the word's part of speech, its place in the sentence and in the syntactic
# tree, how many similar words there are, and the frequency and length of this word and the last.
#
# The paper fits CatBoost, which adds up many small decision trees. The rows are dealt into five
# **folds**, and each fold is predicted by a fit to the other four. The score is the mean absolute
# error (MAE) of those predictions.

# %%
regressor = CatBoostRegressor(
    iterations=iterations, random_seed=10, verbose=False, allow_writing_files=False
)
splitter = KFold(5, shuffle=True, random_state=fold_seeds[0])
predicted_ffd = cross_val_predict(regressor, baseline.to_numpy(), rows.FFD, cv=splitter)

# %% [markdown]
# `CatBoostExperiment` does the same for many sets of predictors at once. We run one seed now, for the
# baseline and for all the measures of one model.


# %%
def compute_mae(errors, group_columns):
    sums = errors.groupby(group_columns, sort=False)[["error", "n"]].sum()
    return sums.error / sums.n


experiment = CatBoostExperiment(config, rows, baseline, iterations, scheduler)
predictor_sets = {"baseline": baseline, "all": experiment.build_predictors(measures[first_model])}
live_errors = experiment.cross_validate(predictor_sets, "paper", fold_seeds[:1])
live_mae = compute_mae(live_errors, ["predictors", "outcome"])
assert np.isclose(live_mae["baseline", "FFD"], np.abs(predicted_ffd - rows.FFD).mean(), atol=0.01)

# %% [markdown]
# The whole grid takes thousands of fits, so the default models' errors are read from stored runs.
# `run_grid` fits the baseline alone, with each of a model's measures, and with all of them. Every model
# has the same rows and the same folds. Besides the paper's folds, the grid has folds by sentence and a
# placebo, which we come to below: `run_placebo` shuffles the adapted miniature's measures across words,
# afresh for each seed. If you change the measures or the baseline, the fits are computed again. To try
# a design of your own, pass your predictors to `experiment.cross_validate`, as above.


# %%
def concat_by_model(tables):
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)


errors = {name: experiment.run_grid(measures, name, fold_seeds) for name in model_names}
errors["Placebo"] = experiment.run_placebo(measures, fold_seeds)
errors = concat_by_model(errors)

grid_errors = errors.query("model == @first_model and seed == @fold_seeds[0] and folds == 'paper'")
grid_mae = compute_mae(grid_errors, ["predictors", "outcome"])
mae_comparison = {
    "Baseline, quoted from the paper": {o: paper_values[f"Baseline MAE, {o}"] for o in outcomes},
    "Baseline, fitted now": live_mae["baseline"],
    "Baseline, in the grid": grid_mae["baseline"],
    f"With {first_model}, fitted now": live_mae["all"],
    f"With {first_model}, in the grid": grid_mae["all"],
}
mae_comparison = pd.DataFrame(mae_comparison).T.rename_axis("fit")

# %% tags=["hide-input", "data-baseline"]
show_table(
    mae_comparison,
    f"MAE in ms under the paper's folds. Ours are for seed {fold_seeds[0]}.",
    fold="The errors, ours and the paper's",
)
mae_ratios = mae_comparison.iloc[1] / mae_comparison.iloc[0]
chapter.show_text(f"""Our baseline's errors are {mae_ratios.min():.1%} to {mae_ratios.max():.1%} of the paper's. The
    authors fitted theirs on a GPU, where CatBoost has other defaults, which may be why. So compare
    gains with theirs, and not errors.""")

# %% [markdown]
# That table's last two rows are the same fit, and yet they may differ. The stored one was made on another
# processor, which rounds the model's arithmetic differently. A tree picks its best split among
# many that are nearly as good, so a tiny change in one column can lead to another forest. To measure
# this, we refit with nothing changed but the rounding.

# %%
refit_noise = estimate_refit_noise(config, iterations, scheduler)

# %% tags=["hide-input"]
chapter.show_text(f"""Rounding moves Pythia-70M's measures by {refit_noise.attrs["bits"]:.3f} bits on average.
    That alone moves one seed's MAE by a standard deviation of {refit_noise["paper", "FFD"]:.2f} ms on FFD and
    {refit_noise["paper", "TFD"]:.2f} ms on TFD, and by {refit_noise["sentence", "TFD"]:.2f} ms on TFD under the other
    folds that we use below. Averaging over seeds shrinks this luck, and we add what is left of it to
    every interval for CatBoost.""")

# %% [markdown]
# ## The gains
#
# A **gain** is the baseline's MAE minus that of the model with the measure, averaged over the seeds.
# The paper counts how many seeds give a positive gain. But the seeds only deal the same rows anew,
# so they say nothing about other text. For that we add intervals, by resampling whole sentences.

# %%
GAIN_KEYS = ["folds", "model", "predictors", "outcome"]


def compute_paired_gains(errors, reference):
    """Subtract each error from the `reference` predictors' on the same sentence, task and folds."""
    join_keys = [column for column in errors if column not in ("predictors", "error", "n")]
    is_reference = errors.predictors == reference
    reference_errors = errors[is_reference].set_index(join_keys).error.rename("reference_error")
    paired = errors[~is_reference].join(reference_errors, on=join_keys)
    return paired.assign(gain=paired.reference_error - paired.error)


def bootstrap_gains(paired, group_columns):
    """Resample the sentences of `paired`, and add refit noise to each group's mean gain."""
    sums = paired.pivot_table(["gain", "n"], "sentence", group_columns, "sum", fill_value=0)
    replicates = bootstrap_pooled_means(sums.gain, sums.n, n_resamples, seed)
    noise_keys = pd.MultiIndex.from_frame(replicates.columns.to_frame()[["folds", "outcome"]])
    noise_sds = refit_noise[noise_keys] / np.sqrt(paired.seed.nunique())
    return add_refit_noise(replicates, noise_sds, seed)


paired_gains = compute_paired_gains(errors, "baseline")
gain_replicates = bootstrap_gains(paired_gains, GAIN_KEYS)
seed_sums = paired_gains.groupby([*GAIN_KEYS, "seed"])[["gain", "reference_error", "n"]].sum()
gains = percentile_interval(gain_replicates).assign(
    baseline=(seed_sums.reference_error / seed_sums.n).groupby(GAIN_KEYS).mean(),
    positive=(seed_sums.gain > 0).groupby(GAIN_KEYS).sum(),
)
gains["percent"] = 100 * gains.estimate / gains.baseline

quoted_gains = load_published_table("cantonese").replace({"metric": {"all_four": "all"}})
quoted_gains.columns = ["model", "outcome", "predictors", "estimate", "sd", "percent", "positive"]
quoted_gains = quoted_gains.set_index(GAIN_KEYS[1:])
percent_gains = gains.loc["paper"].drop("Placebo").percent
plotted_keys = [
    (model, predictors)
    for model in [*model_names, "Placebo"]
    for predictors in PREDICTOR_TITLES
    if ("sentence", model, predictors) in gain_replicates
]
non_placebo_keys = [key for key in plotted_keys if key[0] != "Placebo"]
multi_measure_models = [name for name in model_names if ("paper", name, "all") in gain_replicates]


# %% tags=["hide-input", "data-gains"]
def pivot_outcomes(cells):
    """Return `cells` with a column for each outcome, sorted by model and then by measure."""
    model_order = dict.fromkeys([*model_names, *cells.index.unique(0)])
    row_order = [(model, predictors) for model in model_order for predictors in PREDICTOR_TITLES]
    table = cells.unstack("outcome")[outcomes].rename_axis(columns=None)
    table = table.loc[[key for key in row_order if key in table.index]]
    return table.rename(PREDICTOR_TITLES, level=1)


def format_gain_cells(table, seed_count):
    template = "{:z.2f} ({:z.1f}%) {:.0f}/" + str(seed_count)
    cells = table.apply(
        lambda row: template.format(*row[["estimate", "percent", "positive"]]), axis=1
    )
    return cells.str.replace("-", "−")


def convert_to_percent(table):
    return table[["estimate", "low", "high"]].div(table.baseline, axis=0) * 100


def format_label(model, predictors):
    suffix = "all" if predictors == "all" else PREDICTOR_TITLES[predictors].split()[0].lower()
    return f"{model}: {suffix}"


quoted_keys = [(m, p) for m in quoted_gains.index.unique(0) for p in ("lexical_surprisal", "all")]
height = 2.8 + 0.2 * len(non_placebo_keys)
fig, axes = plt.subplots(1, 3, sharey=True, sharex=True, figsize=(6.4, height))
for ax, outcome in zip(axes, outcomes, strict=True):
    computed = gains.loc["paper"].xs(outcome, level="outcome").loc[non_placebo_keys]
    quoted = quoted_gains.percent.xs(outcome, level="outcome").loc[quoted_keys].to_frame("estimate")
    quoted = quoted.rename(lambda model: f"{model}, quoted", level=0)
    points = pd.concat([convert_to_percent(computed), quoted])
    colours = [COLOURS["model"]] * len(computed) + [COLOURS["published"]] * len(quoted)
    draw_dot_plot(ax, points.set_axis([format_label(*key) for key in points.index]), colours)
    ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    ax.set(title=outcome, xlabel="Gain (%)")
best_model, best_predictors, best_outcome = percent_gains.idxmax()
chapter.show_figure(
    fig,
    f"Under the paper's folds, our largest gain is {percent_gains.max():.1f}% of the baseline's error "
    f"({format_label(best_model, best_predictors)}, on {best_outcome}). The paper's is "
    f"{quoted_gains.percent.max():.1f}%. Blue is ours, from lexical surprisal or from all of a model's "
    "measures. Black is quoted, and has no interval.",
    "Dot plots of the percentage gain of each model on each of three reading times.",
)
show_table(
    pivot_outcomes(format_gain_cells(gains.loc["paper"], len(fold_seeds))),
    "Ours, under the paper's folds: the gain in ms, in percent, and the seeds with a positive gain.",
    fold="Our gains, in the paper's form",
)
show_table(
    pivot_outcomes(gains.loc["paper"].apply(format_estimate, axis=1, digits=2)),
    "Ours in ms, with intervals.",
    fold="Our gains, with intervals",
)
show_table(
    pivot_outcomes(format_gain_cells(quoted_gains, 5)),
    "Quoted from the paper, in the same form.",
    fold="The paper's gains",
)

# %% [markdown]
# Total durations are longer, so a gain in milliseconds can look larger there. Percentages compare
# the three times more fairly, and by them the paper's gains are largest on FFD. Its authors explain
# this by the **stage of processing**: a first fixation may respond to how expected a word was, and
# later ones to the work of building the sentence. Neither they nor we test that explanation.

# %%
adapted_replicates = gain_replicates["paper", ADAPTED]
percent_replicates = adapted_replicates["all"] / gains.baseline["paper", ADAPTED, "all"] * 100
ffd_replicates = adapted_replicates.xs("FFD", level="outcome", axis=1)
gain_differences = {
    "joint_lead": ffd_replicates["all"] - ffd_replicates.drop(columns="all").max(axis=1),
    "ffd_lead": percent_replicates.FFD - percent_replicates[["SFD", "TFD"]].max(axis=1),
}
gain_differences = percentile_interval(pd.DataFrame(gain_differences))

# %% tags=["hide-input"]
chapter.show_text(
    f"""For our adapted miniature, the gain from all measures is larger on FFD than on the other times, by
    {format_estimate(gain_differences.loc["ffd_lead"], 2)} points. There all measures together beat the best
    single one by {format_estimate(gain_differences.loc["joint_lead"], 2)} ms. The paper's models show both
    patterns too.""",
    holds=(gain_differences.estimate > 0).all(),
)

# %% [markdown]
# ### Does adapting help?
#
# The paper's main question is a contrast within a pair: the adapted model's gain minus its base's.

# %%
PAIRS = [(BASE, ADAPTED), ("CKIP", "JED351"), ("Qwen2.5-7B", "CantoneseLLM-7B")]
pairs_by_name = {f"{adapted} − {base}": (base, adapted) for base, adapted in PAIRS}
replicates_by_model = gain_replicates.swaplevel(0, 1, axis=1).sort_index(axis=1)
contrasts = {
    pair: replicates_by_model[adapted] - replicates_by_model[base]
    for pair, (base, adapted) in pairs_by_name.items()
    if base in model_names and adapted in model_names
}
contrasts = percentile_interval(pd.concat(contrasts, axis=1, names=["pair"])).dropna()
miniature_pair = next(iter(pairs_by_name))
miniature_contrast = contrasts.sort_index().loc[miniature_pair, "paper", "all"]

# %% tags=["hide-input", "data-contrasts"]
cells = contrasts.xs("paper", level="folds").apply(format_estimate, axis=1, digits=2)
show_table(
    pivot_outcomes(cells), "Our contrasts in ms, under the paper's folds.", fold="Our contrasts"
)
quoted_contrasts = {
    pair: quoted_gains.estimate[adapted] - quoted_gains.estimate[base]
    for pair, (base, adapted) in pairs_by_name.items()
    if base != BASE
}
show_table(
    pivot_outcomes(pd.concat(quoted_contrasts)),
    "The paper's, from its quoted gains.",
    fold="The paper's contrasts",
)
detectable_contrast = compute_minimum_detectable_effect(miniature_contrast.loc["TFD"])
chapter.show_text(
    f"""With all four measures, **our adapted miniature does not clearly differ from its base** on any of
    the three reading times. That says little: on TFD this test would often miss
    a true difference of under {detectable_contrast:.1f} ms, which is more than either of the paper's
    contrasts. In the paper the light adaptation, JED351, loses on all three, and the heavy
    one wins on all three. Its ranking also depends on the measure: entropy reduction favours CKIP.""",
    holds=(miniature_contrast.low * miniature_contrast.high < 0).all()
    and detectable_contrast > 0.43,
)

# %% [markdown]
# The paper's winner is a large model, but its authors warn against reading that as an effect of
# **scale**. In English, larger and longer-trained models often fit reading times *worse*, as the
# [chapter on metaphor](metaphor_novelty.ipynb) explains. And the two pairs differ in much besides size.
#
# ### Natural reading against searching
#
# The paper's second explanation is by **task**: a reader who is searching may lean more on
# expectations at first sight of a word. The fits here are the same ones, trained on both tasks
# together, and only their errors are split by task.

# %%
task_replicates = bootstrap_gains(
    paired_gains.query("predictors == 'all'"), ["folds", "task", "model", "outcome"]
)["paper"]
task_replicates = {task: task_replicates[task] for task in ["NR", "TSR"]}
task_replicates["TSR − NR"] = task_replicates["TSR"] - task_replicates["NR"]
task_gains = percentile_interval(pd.concat(task_replicates, axis=1, names=["task"]))

# %% tags=["hide-input", "data-tasks"]
show_interval_table(
    task_gains.drop("Placebo", level="model"),
    "task",
    "Gain in ms from all measures, by task.",
    fold="The gains by task",
)
task_effects = task_gains.loc["TSR − NR"].xs("FFD", level="outcome").loc[multi_measure_models]
chapter.show_text(
    """The paper finds a larger FFD gain in TSR for each of its models. Ours lean the same way, but no
    interval excludes zero.""",
    holds=(task_effects.estimate > 0).all() and (task_effects.low < 0).all(),
)

# %% [markdown]
# ### What each predictor contributes
#
# An **ablation** starts from the full model and leaves out one block of predictors at a time. What
# the error rises by is that block's own contribution. It is negative if the fit is better without.
# `run_ablation` fits the baseline with all of a model's measures, and then again without each block.


# %%
ablation_errors = {name: experiment.run_ablation(measures, name, ablation_seeds) for name in ablate}
ablation_gains = compute_paired_gains(concat_by_model(ablation_errors), "full")
ablation_keys = ["folds", "model", "outcome", "predictors"]
block_replicates = -bootstrap_gains(ablation_gains, ablation_keys)["paper"]
block_effects = percentile_interval(block_replicates)
block_order = block_effects.estimate.groupby("predictors").mean().sort_values(ascending=False).index
block_ranks = {block: rank for rank, block in enumerate(block_order, start=1)}
measure_ranks = [rank for block, rank in block_ranks.items() if block in MEASURES]
conditional_effect = None
if ADAPTED in ablate and ablation_seeds == fold_seeds:
    ablation_total = block_replicates[ADAPTED].swaplevel(axis=1)[MEASURES].sum(axis=1)
    difference = ablation_total - adapted_replicates[MEASURES].sum(axis=1)
    conditional_effect = percentile_interval(difference.to_frame()).iloc[0]

# %% tags=["hide-input", "data-ablation"]
fig, axes = plt.subplots(1, 3, sharey=True, figsize=(6.4, 4.6))
for index, name in enumerate(ablate):
    colour = COLOURS[["second model", "model", "extra", "contrast"][index % 4]]
    offset = 0.7 * ((index + 0.5) / len(ablate) - 0.5)
    for ax, outcome in zip(axes, outcomes, strict=True):
        points = block_effects.loc[name, outcome].reindex(block_order).rename(PREDICTOR_TITLES)
        draw_dot_plot(ax, points, colour, offset)
        ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
        ax.set(title=outcome, xlabel="Rise in MAE (ms)")
    axes[0].plot([], [], "o", color=colour, label=name)
fig.legend(loc="outside upper center", ncols=2)
chapter.show_figure(
    fig,
    "Under the paper's folds, syllables and position contribute most, as they do in the paper. The "
    f"model's measures rank from {min(measure_ranks)} to {max(measure_ranks)} of {len(block_order)}.",
    "Dot plots of the rise in error when each block of predictors is left out.",
    holds=set(block_order[:2]) == {"Syllables", "Position"},
    fold="The ablation, block by block",
)
chapter.show_text(f"""Of the {len(block_order)} blocks, {block_order[0]} ranks 1 and {block_order[1]} ranks 2.
    The best of the model's measures ranks {min(measure_ranks)}.""")
if conditional_effect is not None:
    chapter.show_text(f"""Summed over the three times, the adapted miniature's measures contribute
        {format_estimate(conditional_effect, 2)} ms more in the full model than they gain one at a time.""")

# %% [markdown]
# A measure contributes little on its own if another can stand in for it. How far do they overlap?

# %%
correlations = pd.concat(
    {name: measures[name].loc[word_ids].corr().stack() for name in multi_measure_models},
    names=["model", "measure", "other"],
).to_frame("pearson")
entropy_correlation = correlations.pearson[ADAPTED, "entropy_before", "entropy_reduction"]
surprisal_correlation = correlations.pearson[ADAPTED, "lexical_surprisal", "pos_surprisal"]

# %% tags=["hide-input", "data-correlations"]
measure_pairs = [(a, b) for index, a in enumerate(MEASURES) for b in MEASURES[index + 1 :]]
chapter.show_text(f"""In the adapted miniature, the two entropy measures correlate at
    {format_signed(entropy_correlation)}, and the two surprisals at {format_signed(surprisal_correlation)}.""")
display_table = correlations.pearson.unstack("model").reindex(measure_pairs)[multi_measure_models]
show_table(
    display_table.rename(PREDICTOR_TITLES).rename_axis(columns=None),
    "Pearson's correlations. In the paper, entropy before and entropy reduction correlate at "
    f"{paper_values['Entropy before with entropy reduction, lowest']} to "
    f"{paper_values['Entropy before with entropy reduction, highest']}, and the two surprisals weakly.",
    fold="All the correlations",
)

# %% [markdown]
# ## Beyond the paper: what do its folds reward?
#
# Every word occurs twice, once for each task, with the same predictors. The paper's folds shuffle
# rows, so a test row's twin is usually among the training rows. A tree that can recognise the word
# can then look up its twin's reading time. And *any* column with a different value for each word
# helps it to recognise words, whether or not that column means anything.
#
# **Folds by word** keep both of a word's rows on one side, and **folds by sentence** keep its
# neighbours there too. A **placebo** deals a real model's measures to the wrong words, giving both
# twins the same wrong values.

# %%
fold_indices = pd.Series(assign_folds(rows, "paper", fold_seeds[0]))
split_word_fraction = (fold_indices.groupby(rows.nr_row).nunique() > 1).mean()

baseline_mae = gains.baseline.groupby(["folds", "outcome"]).mean().unstack("folds")
baseline_mae["word"] = compute_mae(experiment.run_baseline_by_word(fold_seeds), "outcome")
mae_increase = 100 * (baseline_mae.div(baseline_mae.paper, axis=0) - 1)
placebo_gain = gains.loc["paper", "Placebo", "all", "FFD"]

# %% tags=["hide-input", "data-gains"]
word_summary = (
    rows.assign(fold=fold_indices).groupby("nr_row").agg({"fold": "nunique", "TFD": "mean"})
)
candidates = word_summary.loc[clause_rows.nr_row]
split_word_id = candidates.sort_values(["fold", "TFD"], ascending=[False, True]).index[0]
split_word_rows = rows[rows.nr_row == split_word_id].assign(fold=fold_indices + 1)
show_table(
    split_word_rows[["task", "fold", "TFD"]].set_axis(["Task", "Fold", "TFD (ms)"], axis=1),
    f"The two rows of {words.target[split_word_id]}, from our example sentence, under the paper's folds. "
    "While one is tested, the other is among the training rows. It is a better guess than the mean of "
    f"all rows, {rows.TFD.mean():.0f} ms.",
    0,
    index=False,
)

height = 1.4 + 0.3 * len(plotted_keys)
fig, axes = plt.subplots(1, 3, sharey=True, sharex=True, figsize=(6.4, height))
fold_styles = {
    "paper": ("The paper's folds", "model", -0.17),
    "sentence": ("Folds by sentence", "contrast", 0.17),
}
labels = [format_label(*key) for key in plotted_keys]
for folds, (title, colour, offset) in fold_styles.items():
    for ax, outcome in zip(axes, outcomes, strict=True):
        points = convert_to_percent(gains.loc[folds].xs(outcome, level="outcome").loc[plotted_keys])
        draw_dot_plot(ax, points.set_axis(labels), COLOURS[colour], offset)
        ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
        ax.set(title=outcome, xlabel="Gain (%)")
    axes[0].plot([], [], "o", color=COLOURS[colour], label=title)
fig.legend(loc="outside upper center", ncols=2)
mean_gains = {
    folds: gains.percent[folds].unstack().loc[non_placebo_keys].mean(axis=None)
    for folds in fold_styles
}
chapter.show_figure(
    fig,
    f"The mean gain of the real measures is {format_signed(mean_gains['paper'])}% under the paper's "
    f"folds, and {format_signed(mean_gains['sentence'])}% under folds by sentence.",
    "Dot plots of each model's gain, and the placebo's, under two kinds of folds.",
)
chapter.show_text(
    f"""The paper's folds separate the twins of {split_word_fraction:.0%} of the words. Keeping them together
    raises the baseline's error on FFD by {mae_increase.word["FFD"]:.1f}%, and keeping whole sentences together
    by {mae_increase.sentence["FFD"]:.1f}%. So the twins are most of the leak.""",
    holds=(mae_increase.word > mae_increase.sentence / 2).all(),
)
chapter.show_text(
    f"""Under the paper's folds, four meaningless columns give **a clear gain** on FFD:
    {format_estimate(placebo_gain, 2)} ms, or {placebo_gain.percent:.1f}%. A gain under those folds is therefore
    weak evidence that a measure predicts reading.""",
    holds=placebo_gain.low > 0,
)
show_table(
    pivot_outcomes(gains.loc["sentence"].apply(format_estimate, axis=1, digits=2)),
    "Gain in ms under folds by sentence.",
    fold="The gains under folds by sentence",
)
sentence_fold_gain = gains.loc["sentence", ADAPTED, "all", "TFD"]
detectable_gain = compute_minimum_detectable_effect(sentence_fold_gain)
chapter.show_text(
    f"""Under folds by sentence, nearly every interval holds zero. But these trees are a blunt instrument:
    on TFD they would often miss a true gain of under {detectable_gain:.1f} ms, which is
    {detectable_gain / sentence_fold_gain.baseline:.1%} of the error. Nor is the placebo a fair zero here, since
    a meaningless column makes the trees worse.""",
    holds=(gains.low["sentence"].drop("Placebo") <= 0).mean() > 0.8
    and gains.estimate["sentence", "Placebo"].mean() < 0,
)

# %% [markdown]
# ## A more sensitive test
#
# **We chose this test after seeing CatBoost's results,** so read it as a second look at the same data
# and not as a confirmation. Our own conclusions rest on it.
#
# Linear regression cannot memorise a word's duplicate row, and refitting it always gives the same result.
# We fit it to the baseline's predictors, with an indicator for each word length and for the edges of
# clauses and sentences. We also add indicators for the punctuation on either side of a word, since the
# released surprisals include the punctuation that precedes it.
#
# The cost of a hard word often **spills over** to the next, so we then add two predictors: the surprisal of
# the word, and of the one before. The gain is now the percentage by which they lower the held-out *squared*
# error, over three random splits of the sentences into ten folds. A gain of 1% in squared error corresponds
# to roughly 0.5% in the MAE that we used above.

# %%
surprisals = {name: table[MEASURES[0]] for name, table in measures.items() if MEASURES[0] in table}
for name, model in zip(shorten_model_names(linear_models), linear_models, strict=True):
    surprisals[name] = compute_lexical_surprisal(config, model, words, device, dtype)

linear_test = LinearTest(words, rows, baseline, outcomes)


def compute_held_out_error(x, y):
    return sum(
        ((LinearRegression().fit(x[train], y[train]).predict(x[test]) - y[test]) ** 2).sum()
        for train, test in linear_test.splits
    )


surprisal_terms = linear_test.build_surprisal_terms(surprisals[ADAPTED])
control_error = compute_held_out_error(linear_test.controls, rows.TFD)
full_error = compute_held_out_error(np.hstack([linear_test.controls, surprisal_terms]), rows.TFD)
expected_gain = 100 * (1 - full_error / control_error)

linear_replicates = linear_test.compute_gains(surprisals, n_resamples, seed)
linear_replicates = linear_replicates.rename_axis(columns=["model", "outcome"])
assert sample or np.isclose(linear_replicates[ADAPTED, "TFD"][0], expected_gain, atol=1e-3)

# %% [markdown]
# Surprisal goes with frequency and length, and the baseline may not have them quite right. So each
# model gets 200 placebos that keep those ties: they swap surprisal only among words of the same length
# and the same tenth of frequency.

# %%
frequency = baseline["Frequency"].iloc[:, 0].groupby(rows.nr_row).first().reindex(words.index)
frequency_decile = (10 * frequency.rank(pct=True)).fillna(0).astype(int)
strata = 10 * frequency_decile + words.target.str.len().clip(upper=4)
n_permutations = 5 if sample else 200
placebo_thresholds = {
    name: linear_test.compute_placebo_gains(surprisal, strata, n_permutations, seed).quantile(0.95)
    for name, surprisal in surprisals.items()
}

linear_gains = percentile_interval(linear_replicates)
linear_gains["placebo"] = pd.concat(placebo_thresholds)

# %% tags=["hide-input", "data-linear_test"]
fig, axes = plt.subplots(1, 3, sharey=True, sharex=True, figsize=(6.4, 1.2 + 0.3 * len(surprisals)))
for ax, outcome in zip(axes, outcomes, strict=True):
    points = linear_gains.xs(outcome, level="outcome")
    draw_dot_plot(ax, points, COLOURS["model"])
    ax.plot(points.placebo, range(len(points)), "|", color=COLOURS["contrast"], ms=10, mew=2)
    ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    ax.set(title=outcome, xlabel="Gain (%)")
chapter.show_figure(
    fig,
    "Surprisal lowers the squared error by about one percent at most. The red mark is the gain that only "
    "one placebo in twenty passes.",
    "Dot plots of each model's gain in the linear test on three reading times, with a mark for its placebos.",
    holds=linear_gains.estimate.max() < 1.5,
)
show_interval_table(
    linear_gains,
    "outcome",
    "Gain in the linear test, in percent of the squared error.",
    fold="The figure's values",
)
jed351_gains = linear_gains.loc["JED351 (released)"]
chapter.show_text(
    """**JED351's surprisal predicts first and second fixations.** On both, its gain is above zero and above
    its placebos. On total time it passes its placebos too, but its interval reaches down to about zero.
    Those are not three separate findings, since TFD contains the other two.""",
    holds=(jed351_gains.low[["FFD", "SFD"]] > 0).all()
    and abs(jed351_gains.low["TFD"]) < 0.1
    and (jed351_gains.estimate > jed351_gains.placebo).all(),
)

# %% [markdown]
# ### Does the gain come from context?
#
# A model can find a word surprising for reasons that have nothing to do with the sentence. A rare and
# complicated character is improbable in any context, and it may also take longer to recognise. Our
# placebos do not allow for that. So, after seeing the results above, we gave the same test a predictor that
# ignores context: the number of pen strokes in the word's characters, from the Cifu lexicon.

# %%
stroke_counts = count_strokes(words.target, sample)
stroke_replicates = linear_test.compute_gains({"Strokes": stroke_counts}, n_resamples, seed)
stroke_gains = percentile_interval(stroke_replicates["Strokes"])

jed351_contrasts = {
    name: linear_replicates["JED351 (released)"] - linear_replicates[name]
    for name in list(surprisals)[1:]
}
jed351_contrasts = percentile_interval(pd.concat(jed351_contrasts, axis=1, names=["model"]))

# %% tags=["hide-input", "data-linear_leads"]
chapter.show_text(
    f"""**Stroke count alone gains {format_estimate(stroke_gains.loc["TFD"], 2)} percent on TFD,** and JED351's
    surprisal gains {jed351_gains.estimate["TFD"]:.2f}. A gain of this size therefore does not show that a model
    has captured what readers expect from the context.""",
    holds=stroke_gains.low["TFD"] > 0
    and stroke_gains.estimate["TFD"] > jed351_gains.estimate["TFD"] / 2,
)
if "SmolLM2-135M" in surprisals:
    english_gain = linear_gains.estimate["SmolLM2-135M", "TFD"]
    chapter.show_text(
        f"""We also tested SmolLM2, a model trained on English. It gains {english_gain:.2f} percent, but stroke
        count could account for more than half of that. **This test cannot tell us whether it takes a Cantonese model to predict
        Cantonese readers.** That would need a test that compares each word with itself in other contexts, so
        that its spelling cannot matter.""",
        holds=stroke_gains.estimate["TFD"] > english_gain / 2,
    )
show_interval_table(
    jed351_contrasts,
    "outcome",
    "JED351's gain minus each other model's, in percentage points. Each gain mixes the effect of context "
    "with properties of the word, so these differences do not rank the models' use of context.",
    fold="JED351 against every other model",
)

# %% [markdown]
# ### How large is the effect?
#
# The same regression on all rows gives the cost of a bit. Its errors are clustered by sentence.


# %%
def fit_slopes(surprisal, outcome):
    x = np.hstack([linear_test.build_surprisal_terms(surprisal), linear_test.controls])
    fit = sm.OLS(rows[outcome], x).fit(cov_type="cluster", cov_kwds={"groups": rows.sentence})
    coefficients = fit.conf_int().set_axis(["low", "high"], axis=1).assign(estimate=fit.params)
    return coefficients[:2].set_axis(["This word", "Previous word"])


slopes = {
    (name, outcome): fit_slopes(surprisal, outcome)
    for name, surprisal in surprisals.items()
    for outcome in outcomes
}
slopes = pd.concat(slopes, names=["model", "outcome", "term"])

# %% tags=["hide-input", "data-linear"]
jed351_slopes = slopes.sort_index().loc["JED351 (released)", "TFD"]
chapter.show_text(
    f"""Each bit of JED351's surprisal goes with {format_estimate(jed351_slopes.loc["This word"], 1)} ms more on that
    word in all. It has no clear effect on the next word. These slopes do not hold stroke count fixed. A skipped
    word counts as 0 here, so readers may look longer at a surprising word, or skip it less often, or both.""",
    holds=jed351_slopes.low["This word"] > 0 and jed351_slopes.low["Previous word"] < 0,
)

# %% [markdown]
# ## Three things to remember
#
# 1. Surprisal predicts where Cantonese readers linger, but only a little beyond length, frequency
#    and position.
# 2. If a word's two readings can fall into different folds, even meaningless columns seem to help.
#    Split by sentence, and try a placebo.
# 3. A gain does not show that a model uses context as a reader does, since counting a word's strokes
#    gains too.
#
# ## Limits
#
# - The models in each of the paper's pairs differ in several ways at once, and the pairs differ in
#   size and architecture. No one cause can be named. The [next chapter](adaptation_depth.ipynb)
#   varies one thing at a time.
# - The released surprisals include the punctuation before each word, and ours do not. The linear test
#   holds that punctuation fixed, which removes its average cost but not its cost in each context.
#   CatBoost's baseline is the paper's, which has no punctuation, so under CatBoost the gains of JED351
#   and CLUE may partly come from marking the start of a clause.
# - Entropies are over the next *token*, so they do not compare across tokenizers. That includes our
#   own pair, whose vocabularies differ.
# - Tokenising a word apart from its context can give a model a sequence that it never met in training.
# - The authors' notes say that their two 7B models got POS surprisal by other procedures than their
#   small ones, so those quoted rows do not compare. We use Cifu for every model.
# - The data is one literary translation, read by one group of people. Times are means, so our
#   intervals cover the choice of sentences and not of readers.
# - Unless you chose the paper's models, we have not shown that *their* gains would shrink. We have
#   shown what the design does to the models that we ran.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Shuffled measures lower the error under the paper's folds. Why?",
    0,
    [
        (
            "They give each word a label by which the trees can find its other reading.",
            "Both rows of a word get the same wrong value, and one of them is usually in training.",
        ),
        (
            "Shuffling leaves some of the meaning in.",
            "They were dealt to other words at random, so none is left.",
        ),
        (
            "More columns always lower the held-out error.",
            "Under folds by sentence the same columns raise it.",
        ),
    ],
)
show_quiz(
    "Stroke count gains about as much as JED351's surprisal on total reading time. What follows?",
    2,
    [
        (
            "Cantonese readers ignore context.",
            "The test mixes context with properties of the word, so it cannot rule context out.",
        ),
        (
            "Surprisal and stroke count measure the same thing.",
            "Two predictors can gain equally by explaining different words' times.",
        ),
        (
            "A gain of this size is possible without using context.",
            "A word has the same strokes in every sentence.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** How much of each model's lexical surprisal is frequency and length?
#
# <details><summary>Solution</summary>
#
# ```python
# x = sm.add_constant(baseline[["Frequency", "Syllables"]].to_numpy())
# for name, surprisal in surprisals.items():
#     fit = sm.OLS(rows.nr_row.map(surprisal).to_numpy(), x, missing="drop").fit()
#     print(name, round(fit.rsquared, 2))
# ```
#
# </details>
#
# **2.** How well does a word's time in natural reading predict its time in searching? That is what
# the paper's folds let a tree look up.
#
# <details><summary>Solution</summary>
#
# ```python
# times_by_task = rows.pivot(index="nr_row", columns="task", values=outcomes)
# print({outcome: round(times_by_task[outcome].corr().NR.TSR, 2) for outcome in outcomes})
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
sample_size = f"{len(rows):,} rows"
paper_fold_gains, adapted_basis = gains.loc["paper"], f"adapted miniature, {sample_size}"
provenance.report_findings(
    f"no model, {sample_size}", {f"baseline_{o}": baseline_mae.paper[o] for o in outcomes}
)
provenance.report_findings(
    f"{len(model_names)} models, {sample_size}", {"largest": percent_gains.max()}
)
provenance.report_findings(
    f"JED351's released surprisals, {sample_size}",
    {f"jed_{o}": paper_fold_gains.loc["JED351 (released)", MEASURES[0], o] for o in outcomes}
    | {f"line_{o}": linear_gains.loc["JED351 (released)", o] for o in outcomes}
    | {"per_bit": slopes.loc["JED351 (released)", "TFD", "This word"]},
)
if "SmolLM2-135M" in surprisals:
    provenance.report_findings(
        f"SmolLM2-135M, {sample_size}", {"english": linear_gains.loc["SmolLM2-135M", "TFD"]}
    )
provenance.report_findings(
    f"Cifu's stroke counts, {sample_size}", {"strokes": stroke_gains.loc["TFD"]}
)
provenance.report_findings(
    adapted_basis,
    dict(gain_differences.iterrows())
    | {name: paper_fold_gains.loc[ADAPTED, name, "FFD"] for name in PREDICTOR_TITLES}
    | {
        "all_by_sentence": gains.loc["sentence", ADAPTED, "all", "FFD"],
        "task": task_gains.loc["TSR − NR", ADAPTED, "FFD"],
        "entropies": entropy_correlation,
        "surprisals": surprisal_correlation,
    },
)
provenance.report_findings(
    f"adapted − base miniature, {sample_size}",
    {f"contrast_{o}": miniature_contrast.loc[o] for o in outcomes}
    | {"reduction_contrast": contrasts.loc[miniature_pair, "paper", "entropy_reduction", "TFD"]},
)
provenance.report_findings(
    f"{' and '.join(ablate).lower()}, {sample_size}, {len(ablation_seeds)} × 5 folds",
    {
        "syllables": block_ranks["Syllables"],
        "position": block_ranks["Position"],
        "best_measure": min(measure_ranks),
    },
)
if conditional_effect is not None:
    provenance.report_findings(adapted_basis, {"conditional": conditional_effect})
provenance.report_findings(f"shuffled measures, {sample_size}", {"placebo": placebo_gain})
provenance.report_findings(
    f"no model, {sample_size}",
    {"leak": mae_increase.sentence["FFD"], "twins": mae_increase.word["FFD"]},
)
saved_measures = {
    name: table for name, table in measures.items() if not name.endswith("(released)")
}
chapter.finish(
    measures=pd.concat(saved_measures, names=["model", "nr_row"]),
    models=model_summary,
    baseline=mae_comparison,
    gains=gains,
    contrasts=contrasts,
    tasks=task_gains,
    ablation=block_effects,
    correlations=correlations,
    linear_test=linear_gains,
    linear_leads=jed351_contrasts,
    linear=slopes,
)
