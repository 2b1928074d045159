# %% [markdown]
# # Training dynamics: why is a barely trained model the "best" one?
#
# Pythia-70M was trained for 143,000 steps. Momen and Zarrieß (2026) scored their metaphors with 154
# of its checkpoints, and found that surprisal agrees best with people's ratings of novelty at
# **step 128**. At that point the model has read less than a thousandth of its data.
#
# Their explanation is that such a model has learnt which words are common and little else, so that
# its surprisal is frequency under another name. We watch this happen in models small enough to
# train on a laptop, and then test the explanation directly.
#
# **At its best step our miniature is in effect a table of word counts, and these ratings follow
# word counts.** Curves that others released suggest the same of Pythia-70M.
#
# **You will learn** to follow a statistic through training, to put an interval on a peak, and to
# tell whether a model uses context at all. Read the [last chapter](metaphor_novelty.ipynb) first.
# Reading takes about 20 minutes. The chapter downloads Pythia-70M and 4 MB of data.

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
# "miniature" trains small models. "pythia" downloads the paper's checkpoints.
checkpoints = "miniature"  # @param ["miniature", "pythia"]
# Miniatures as WIDTH/SEED, where the width is a multiple of 32. The first is examined in detail.
miniatures = "64/0,64/1,64/2,128/0"  # @param {type:"string"}
# The number of training steps of each miniature.
steps = 1024  # @param {type:"integer"}
# With "pythia": the sizes, as hub ids. The first is examined in detail.
models = "EleutherAI/pythia-70m"  # @param {type:"string"}
# With "pythia": "all" 154 checkpoints, or steps such as "0,16,128,1000,143000".
revisions = "all"  # @param {type:"string"}
# With "pythia": NLF-LM is counted up to this step, which reads 4.2 MB for each step.
count_steps = 512  # @param {type:"integer"}
# With "pythia": a directory of training shards, or of the start of the first. Empty streams them.
shards = ""  # @param {type:"string"}
# A Dask scheduler's address or file, to score the checkpoints on a cluster.
scheduler = ""  # @param {type:"string"}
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
from improbable_book.parameters import make_choice_rule, make_integer_rule, make_list_rule

width_pattern = "|".join(map(str, range(32, 1025, 32)))
chapter = Chapter(
    "training_dynamics",
    globals(),
    checkpoints=make_choice_rule("miniature", "pythia"),
    miniatures=make_list_rule(
        f"({width_pattern})/[0-9]{{1,9}}",
        "pairs such as 64/0, of a width (a multiple of 32, up to 1,024) and a seed",
    ),
    steps=make_integer_rule(2, 100_000),
    # The deduplicated Pythias and the other variants were trained on another token stream.
    models=make_list_rule(
        r".+/pythia-[0-9.]+[mb]", "standard Pythias such as EleutherAI/pythia-70m"
    ),
    revisions=make_list_rule("all|[0-9]+", '"all" or steps'),
    count_steps=make_integer_rule(1, 143_000),
)
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from helpers import load_model, score_spans
from helpers.lm import PUBLISHED_OPTIONS, get_span_token_ids
from improbable_book import provenance
from improbable_book.datasets import (
    compute_nlf_human,
    compute_pile_unigram_surprisal,
    load_published_table,
    load_pythia_ngram_correlations,
    load_rated_metaphors,
)
from improbable_book.display import (
    COLOURS,
    escape_markdown,
    format_estimate,
    show_quiz,
    show_table,
    show_training_explorer,
)
from improbable_book.experiments import BASE_RECIPE, CheckpointSweep, score_with_pile_ngrams
from improbable_book.stats import SequenceCounter, bootstrap_statistics, percentile_interval

if sample:
    miniatures, steps, n_resamples = ["32/0", "32/1"], 2, 100

# %% [markdown]
# ## The words, and how often a model has seen them
#
# The rated words and two fixed measures of frequency are those of the last chapter. The finished
# Pythia-70M gives us its tokenizer, and a point of comparison.

# %%
words = load_rated_metaphors(sample)
pythia = load_model("EleutherAI/pythia-70m", device=device)
word_token_ids = get_span_token_ids(pythia, words)

scores = score_spans(pythia, words, unit="nats", cache=config.cache, **PUBLISHED_OPTIONS)
words["Pythia-70M"] = scores.surprisal
words["NLF-Human"] = compute_nlf_human(words.word)
words["Pile unigram"] = compute_pile_unigram_surprisal(word_token_ids, sample)
words["length"] = words.word.str.len()

# %% [markdown]
# The paper adds a measure that moves with training. **NLF-LM** is the negative log frequency of a
# word in the tokens that the model has read *so far*. We take the word's tokens as they stand in
# its sentence, with their leading space and their case, count that whole sequence wherever it
# occurs, and add one.
#
# Counting one word is a line of Python. The helper counts them all in one pass.

# %%
counter = SequenceCounter(word_token_ids)

stream = np.concatenate(word_token_ids[:300])
expected_counts = [
    sum(np.array_equal(stream[start : start + len(ids)], ids) for start in range(len(stream)))
    for ids in word_token_ids[:20]
]
assert counter.count([stream], stops=[len(stream)])[0, :20].tolist() == expected_counts

# %% [markdown]
# ## Two sources of checkpoints
#
# A **miniature** has Pythia's architecture and tokenizer, and learns from a sample of Pythia's
# training data, the Pile. We keep checkpoints at doubling steps, and between them from step 32 on.
# The published page uses miniatures. It examines the first, *our miniature*, and checks it against the rest.
# To train one of your own in five to ten minutes, set
# `miniatures` to `64/3` and `steps` to 512.
#
# **Pythia's** checkpoints are revisions on the hub, and its training stream is public too. Setting
# `checkpoints` to `pythia` runs the paper's design on them. That code has been tested only against a
# local stand-in for the hub, with tiny models.
#
# Either source gives the same table for each run: for every checkpoint and word, its `surprisal`,
# and its `count` among the tokens `counted`.

# %%
sweep = CheckpointSweep(config, words, pythia, device, dtype, scheduler)
PYTHIA_TOKENS_PER_STEP = 1024 * 2049
if checkpoints == "pythia":
    runs, checkpoint_hashes, failures = sweep.score_pythias(models, revisions, count_steps, shards)
    tokens_per_step = PYTHIA_TOKENS_PER_STEP
    model_note = "These are the paper's own models."
else:
    runs = sweep.score_miniatures(miniatures, steps)
    tokens_per_step = BASE_RECIPE.tokens_per_step
    model_note = "These are our miniatures, not the paper's models."

main_run, *other_runs = runs
last_step = int(runs[main_run].step.max())
main_label = main_run if checkpoints == "pythia" else "our miniature"

# %% tags=["hide-input"]
if checkpoints == "pythia":
    for (name, step), error in failures.items():
        chapter.show_text(
            f"**Left out:** {escape_markdown(name)} at step {step:,}. {escape_markdown(error)}"
        )
    duplicates = checkpoint_hashes[checkpoint_hashes.weights.duplicated(keep=False)]
    for (name, _), group in duplicates.groupby(["run", "weights"]):
        duplicate_steps = ", ".join(f"{step:,}" for step in group.index.unique("step"))
        chapter.show_text(f"""**The same weights:** {escape_markdown(name)} has equal checkpoints at
            steps {duplicate_steps}.""")
else:
    metadata_table = pd.DataFrame({name: run.attrs for name, run in runs.items()}).T
    training_minutes = metadata_table.training_seconds / 60
    show_table(
        pd.DataFrame(
            {"Parameters": metadata_table.parameters, "Minutes to train": training_minutes}
        ),
        f"The miniatures. Each has 2 layers, and took {steps:,} steps of {tokens_per_step:,} "
        f"tokens from a sample of {metadata_table.corpus.iloc[0]:,}, with AdamW at a rate of "
        f"{BASE_RECIPE.rate} after {BASE_RECIPE.warm_up} steps of warm-up.",
        digits=1,
        fold="The miniatures",
    )
    chapter.show_text(f"""**{model_note}** One step of Pythia reads {PYTHIA_TOKENS_PER_STEP:,}
        tokens, as many as {PYTHIA_TOKENS_PER_STEP / tokens_per_step:,.0f} of ours, so step numbers
        do not compare.""")

# %% [markdown]
# Early counts rest on little text. A word that has not been seen yet shares the highest NLF-LM with
# all other such words.

# %%
coverage = {
    name: run.assign(unseen=run["count"] == 0).groupby("step")[["counted", "unseen"]].mean()
    for name, run in runs.items()
}
coverage = pd.concat(coverage, names=["run"]).astype({"counted": int})


def describe_coverage(step):
    """Return the number of tokens counted by `step`, and the share of unseen words, as text."""
    token_count, unseen_share = coverage.loc[main_run, step]
    return (
        f"counted on {token_count:,.0f} tokens, with {unseen_share:.0%} of the rated words unseen"
    )


# %% tags=["hide-input"]
display_table = coverage.loc[main_run].drop_duplicates("counted")
display_table = display_table.assign(unseen=100 * display_table.unseen)
display_table = display_table.iloc[:: -max(len(display_table) // 6, 1)][::-1].reset_index()
show_table(
    display_table.set_axis(["Step", "Tokens counted", "Rated words unseen (%)"], axis=1),
    f"What NLF-LM rests on, for {main_label}. Pythia's whole training has 300 billion tokens. Any "
    "later step reuses the last counts shown.",
    digits=1,
    index=False,
    fold="How much text the counts rest on",
)

# %% [markdown]
# ## The rise and the fall
#
# The paper follows three pairs, each by three statistics. As before, the AUC for frequency asks
# whether a word is in the rarest tenth, and intervals resample text fragments. Every checkpoint gets
# the same resamples, so any two can be compared in pairs.

# %%
PAIRS = {
    "Surprisal and novelty": ("surprisal", "novelty", "novel"),
    "NLF-LM and novelty": ("NLF-LM", "novelty", "novel"),
    "Surprisal and NLF-LM": ("surprisal", "NLF-LM", "rare"),
}
STATISTICS = ["Spearman", "Pearson", "AUC"]
CONTROLS = ["NLF-Human", "Pile unigram", "NLF-LM", "length"]
MAIN_CURVE = ("Surprisal and novelty", "Spearman")


def add_checkpoint_measures(step_rows):
    """Return `words` with the surprisal and NLF-LM of `step_rows`, one step of a run."""
    table = words.assign(surprisal=step_rows.surprisal.to_numpy())
    table["NLF-LM"] = np.log((step_rows.counted + 1) / (step_rows["count"] + 1)).to_numpy()
    return table.assign(rare=table["NLF-LM"] >= table["NLF-LM"].quantile(0.9))


def compute_associations(resamples):
    associations = {}
    for pair, (x, y, label) in PAIRS.items():
        associations[pair, "Spearman"] = resamples.spearman(x, y)
        associations[pair, "Pearson"] = resamples.pearson(x, y)
        associations[pair, "AUC"] = resamples.auc(x, label)
    for name in ["Pile unigram", "NLF-Human"]:
        associations[f"Surprisal and {name}", "Spearman"] = resamples.spearman("surprisal", name)
    associations["Controlled", "Spearman"] = resamples.spearman("surprisal", "novelty", CONTROLS)
    return associations


def bootstrap_run(name, compute_statistics, n_resamples):
    """Return the replicates of run `name` in rows, with columns by pair, statistic and step."""
    by_step = {}
    for step, step_rows in runs[name].groupby("step"):
        table = add_checkpoint_measures(step_rows)
        by_step[step] = bootstrap_statistics(
            table, "fragment", compute_statistics, n_resamples, seed
        )
    return pd.concat(by_step, axis=1).reorder_levels([1, 2, 0], axis=1).sort_index(axis=1)


replicates = bootstrap_run(main_run, compute_associations, n_resamples)
curves = {main_run: percentile_interval(replicates)}
for name in other_runs:
    curves[name] = percentile_interval(bootstrap_run(name, compute_associations, n_resamples=0))
curves = pd.concat(curves, names=["run", "pair", "statistic", "step"]).sort_index()

rho, rho_replicates = curves.loc[(main_run, *MAIN_CURVE)].estimate, replicates[MAIN_CURVE]
peak_step = int(rho.idxmax())
increase = rho_replicates[peak_step] - rho_replicates.iloc[:, 0]
increase = percentile_interval(increase.to_frame()).iloc[0]
nlf_advantage = percentile_interval(replicates["NLF-LM and novelty", "Spearman"] - rho_replicates)
min_nlf_advantage = nlf_advantage.dropna().sort_values("estimate").iloc[0]


# %% tags=["hide-input", "data-curves"]
def get_line_style(run_index):
    linestyle = ["-", "--", ":", "-."][run_index % 4]
    return {"linestyle": linestyle, "linewidth": 0.9 if run_index else 1.8}


def draw_curves(ax, pair, statistic, colour):
    """Draw the main run with its confidence band, and the other runs as thin lines."""
    for run_index, name in enumerate(runs):
        curve = curves.loc[name, pair, statistic]
        ax.plot(curve.estimate, color=colour, **get_line_style(run_index))
        ax.fill_between(curve.index, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
    format_step_axis(ax)


def format_step_axis(ax, max_step=last_step):
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ticks = [step for step in [0, 1, 10, 100, 1000, 100_000] if step <= max_step]
    ax.set_xticks(ticks, [f"{step // 1000}k" if step >= 1000 else step for step in ticks])
    ax.set_xlim(0, max_step)


def add_run_legend(fig):
    for run_index, name in enumerate(runs):
        fig.axes[0].plot([], [], color="black", label=name, **get_line_style(run_index))
    fig.legend(loc="outside upper center", ncols=4, fontsize="x-small", columnspacing=0.8)


fig, ax = plt.subplots()
draw_curves(ax, *MAIN_CURVE, COLOURS["model"])
peak_xy = (peak_step, rho[peak_step])
ax.plot(*peak_xy, "o", color=COLOURS["contrast"])
ax.annotate(
    f"Peak, at step {peak_step:,}", peak_xy, (0, -26), textcoords="offset points", ha="center"
)
ax.set(xlabel="Training step", ylabel="Spearman's correlation with novelty")
chapter.show_figure(
    fig,
    f"For {main_label}, the correlation of surprisal with novelty starts at {rho.iloc[0]:.2f}, "
    f"rises by {format_estimate(increase, 2)} to its peak, and ends at {rho.iloc[-1]:.2f}. The "
    f"band is a 95% interval, and thin lines are any other runs. {model_note}",
    "Line chart of the correlation with novelty against training step, with the peak marked.",
)

fig, axes = plt.subplots(3, 3, sharex=True, sharey="row", figsize=(6.4, 6))
for row_axes, statistic in zip(axes, STATISTICS, strict=True):
    for ax, pair, colour in zip(row_axes, PAIRS, ["model", "frequency", "extra"], strict=True):
        draw_curves(ax, pair, statistic, COLOURS[colour])
        ax.set(title=pair if statistic == STATISTICS[0] else "")
    row_axes[0].set(ylabel=statistic)
axes[2, 1].set(xlabel="Training step")
add_run_legend(fig)
chapter.show_figure(
    fig,
    f"Bands are 95% intervals. At the end, NLF-LM is {describe_coverage(last_step)}. {model_note}",
    "Nine line charts against training step: three statistics for each of three pairs of measures.",
    fold="All three pairs, by all three statistics",
)
chapter.show_text(f"""The paper says that NLF-LM predicts novelty better than surprisal at every
    checkpoint. Our smallest lead for it is {format_estimate(min_nlf_advantage)}, at step
    {min_nlf_advantage.name:,}.""")

# %% [markdown]
# Here is one sentence from the VU Amsterdam Metaphor Corpus, chosen because many of its words were
# rated. Slide through training. At first every token costs about the same, so only a word of
# several tokens stands out. Watch which words get cheaper while the curve climbs.

# %% tags=["remove-input"]
sentence = words.text[words.text.str.startswith("Having put the cat") | sample].iloc[0]
surprisal_by_step = pd.DataFrame(
    {step: rows.surprisal.to_numpy() for step, rows in runs[main_run].groupby("step")}, words.index
)
show_training_explorer(words[words.text == sentence], surprisal_by_step, rho)

# %% [markdown]
# Even an untrained model can correlate with novelty. It gives every token about the same
# probability, so its surprisal counts a word's tokens, and rare words have more.
#
# ### How sure is the peak?
#
# A curve with a flat top has an uncertain peak. So we find the peak again in every resample, and
# give the range of steps that holds 95% of them. The fall is a paired difference: the best
# checkpoint minus the last.


# %%
def estimate_peak(curve_replicates):
    """Return intervals for the peak. `curve_replicates` has replicates in rows, steps in columns."""
    peak_steps = curve_replicates.fillna(-np.inf).idxmax(axis=1)
    peak, final = curve_replicates[peak_steps[0]], curve_replicates.iloc[:, -1]
    quantities = pd.DataFrame({"peak": peak, "final": final, "fall": peak - final})
    intervals = percentile_interval(quantities)
    step_interval = peak_steps[1:].quantile([0.025, 0.975], interpolation="nearest")
    intervals.loc["step"] = [peak_steps[0], *step_interval]
    return intervals


def compute_main_statistic(resamples):
    return {MAIN_CURVE: resamples.spearman("surprisal", "novelty")}


peaks = {
    (main_run, pair, statistic): estimate_peak(replicates[pair, statistic])
    for pair in PAIRS
    for statistic in STATISTICS
}
for name in other_runs:
    run_replicates = bootstrap_run(name, compute_main_statistic, n_resamples)
    peaks[name, *MAIN_CURVE] = estimate_peak(run_replicates[MAIN_CURVE])
peaks = pd.concat(peaks, names=["run", "pair", "statistic", "quantity"])
peaks_by_run = peaks.xs(MAIN_CURVE, level=["pair", "statistic"])
decreases = peaks_by_run.xs("fall", level="quantity")


# %% tags=["hide-input", "data-peaks"]
def show_peaks(intervals, caption, fold=""):
    cells = intervals.apply(
        lambda row: format_estimate(row, 0 if row.name[-1] == "step" else 3), axis=1
    )
    cells = cells.unstack(sort=False)[["step", "peak", "final", "fall"]]
    show_table(
        cells.set_axis(["Peak step", "Peak", "Final", "Fall"], axis=1).rename_axis(columns=None),
        caption,
        fold=fold,
    )


show_peaks(peaks_by_run, "Spearman's correlation of surprisal with novelty, in every run.")
claims = load_published_table("metaphor_claims").set_index("claim").value
published_peak = claims["Pythia-70M peak with novelty, Spearman"]
pythia_final = words["Pythia-70M"].corr(words.novelty, method="spearman")
chapter.show_text(
    f"""In every run, **Spearman's correlation falls after its peak**, by a paired interval that
    excludes zero. But the fall is slight: {decreases.estimate[main_run]:.3f} for {main_label}.""",
    holds=(decreases.low > 0).all() and decreases.estimate[main_run] < 0.05,
)
chapter.show_text(
    f"""Pythia-70M seems to fall much further, by about {published_peak - pythia_final:.2f}. That is
    not a published figure: it is the paper's peak of {published_peak:.2f} minus the
    {pythia_final:.3f} that we measure for the final checkpoint. The authors'
    [repository](https://github.com/OmarMomen14/surprisal_frequency_novelty) lists per-word files
    for every checkpoint, which would give the exact fall, but we could not read them.""",
    holds=published_peak - pythia_final > 3 * decreases.estimate[main_run],
)
show_peaks(
    peaks.loc[main_run],
    f"Every pair and statistic, for {main_label}. At the end, NLF-LM is "
    f"{describe_coverage(last_step)}.",
    "Every pair and statistic",
)
chapter.show_text(
    """The fall depends on the statistic. For surprisal and novelty, there is no clear fall by
    Pearson's correlation or by the AUC.""",
    holds=all(
        peaks.low[main_run, MAIN_CURVE[0], statistic, "fall"] <= 0
        for statistic in ["Pearson", "AUC"]
    ),
)

# %% [markdown]
# ### Beside the published values
#
# The paper's second claim is that the two curves move together: surprisal agrees most with novelty
# when it agrees most with frequency. We measure that by the rank correlation of the curves, over
# checkpoints.

# %%
nlf_replicates = replicates["Surprisal and NLF-LM", "Spearman"]
ranks = [
    curve.where(nlf_replicates.notna()).rank(axis=1) for curve in (rho_replicates, nlf_replicates)
]
x, y = (rank.sub(rank.mean(axis=1), axis=0) for rank in ranks)
curve_correlation = (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
claim_replicates = {
    "Peak with novelty, Spearman": rho_replicates[peak_step],
    "With NLF-LM at that step, Spearman": nlf_replicates[peak_step],
    "The two curves with each other, Spearman": curve_correlation,
}
claim_intervals = percentile_interval(pd.DataFrame(claim_replicates)).rename_axis("claim")

# %% tags=["hide-input", "data-published"]
published_values = [published_peak, claims["Pythia-70M peak with NLF-LM, Spearman"]]
published_step = int(claims["Pythia-70M peak step"])
display_table = pd.DataFrame(
    {
        "Pythia-70M, quoted": [f"about {value:.2f}" for value in published_values] + ["–"],
        main_label.capitalize(): claim_intervals.apply(format_estimate, axis=1),
    }
)
display_table.loc["Peak step"] = f"{published_step:,}", f"{peak_step:,}"
display_table.loc["Tokens read by then"] = (
    f"{published_step * PYTHIA_TOKENS_PER_STEP:,}",
    f"{peak_step * tokens_per_step:,}",
)
show_table(
    display_table,
    f"The published peak and ours. {model_note} Our NLF-LM there is "
    f"{describe_coverage(peak_step)}.",
)

# %% [markdown]
# If a miniature peaks at the same step as Pythia, that is a coincidence: it has read a thousandth as
# much by then.
#
# ## Beyond the paper
#
# ### The best checkpoint against a unigram model
#
# A **unigram model** ignores context: it gives a word the same surprisal wherever it stands. That
# suggests two tests. Does the checkpoint rank words as a table of Pile counts does? And how much
# does the surprisal of one and the same word vary from sentence to sentence?

# %%
words["form"] = pd.factorize(pd.Series([ids.tobytes() for ids in word_token_ids]))[0]
is_repeated = words.form.duplicated(keep=False).to_numpy()


def compute_context_share(surprisal):
    """Return the share of the variance of `surprisal` that is within forms, for repeated forms."""
    values = pd.Series(np.asarray(surprisal)[is_repeated])
    residuals = values - values.groupby(words.form[is_repeated].to_numpy()).transform("mean")
    return residuals.var() / values.var()


assert compute_context_share(words["Pile unigram"]) < 1e-9
context_shares = {
    name: run.groupby("step").surprisal.agg(compute_context_share) for name, run in runs.items()
}
peak_context_share = context_shares[main_run][peak_step]
unigram_rho = curves.loc[main_run, "Surprisal and Pile unigram", "Spearman", peak_step]
is_unigram = unigram_rho.low > 0.85 and peak_context_share < 0.05

# %% tags=["hide-input", "data-context"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.2))
draw_curves(axes[0], "Surprisal and Pile unigram", "Spearman", COLOURS["frequency"])
for run_index, shares in enumerate(context_shares.values()):
    axes[1].plot(100 * shares, color=COLOURS["model"], **get_line_style(run_index))
format_step_axis(axes[1])
for ax, label in zip(
    axes, ["Spearman with Pile unigram", "Variance within a word (%)"], strict=True
):
    ax.axvline(peak_step, color=COLOURS["neutral"], linewidth=0.8)
    ax.set(xlabel="Training step", ylabel=label)
add_run_legend(fig)
chapter.show_figure(
    fig,
    f"At its best step (the grey line), {main_label} correlates with the unigram table at "
    f"{format_estimate(unigram_rho)}, and context accounts for {peak_context_share:.1%} of the "
    f"variance in its surprisal. By the end that share is {context_shares[main_run].iloc[-1]:.1%}.",
    "Two line charts against training step: agreement with a unigram table, and the share of "
    "variance that is due to context.",
)
chapter.show_text(
    f"""**The best checkpoint is in effect a unigram model.** By that we mean a correlation above
    0.85 with the table, with under 5% of the variance due to context. For scale, the finished
    Pythia-70M has {words["Pythia-70M"].corr(words["Pile unigram"], method="spearman"):.2f} and
    {compute_context_share(words["Pythia-70M"]):.0%}.""",
    holds=is_unigram,
)

# %% [markdown]
# If counts are all that the best checkpoint knows, the counts alone should do as well.


# %%
def compute_baseline_correlations(resamples):
    names = ["NLF-Human", "Pile unigram", "Pythia-70M"]
    return {name: resamples.spearman(name, "novelty") for name in names}


baselines = bootstrap_statistics(
    words, "fragment", compute_baseline_correlations, n_resamples, seed
)
baselines["Best checkpoint"] = rho_replicates[peak_step]
baselines["Pile unigram − best checkpoint"] = baselines["Pile unigram"] - rho_replicates[peak_step]
baseline_intervals = percentile_interval(baselines).rename_axis("predictor")

# %% tags=["hide-input", "data-rivals"]
display_table = baseline_intervals.apply(format_estimate, axis=1).to_frame("Spearman with novelty")
display_table.loc["Published peak of Pythia-70M, quoted"] = f"about {published_peak:.2f}"
show_table(
    display_table,
    f"Frequency tables beside checkpoints. The best checkpoint is that of {main_label}.",
)
unigram_interval = baseline_intervals.loc["Pile unigram"]
chapter.show_text(
    """A plain table of Pile counts predicts novelty **as well as the published peak**, and better
    than our best checkpoint. The published value is rounded, so the first comparison is not
    paired.""",
    holds=unigram_interval.low <= published_peak <= unigram_interval.high
    and baseline_intervals.low.iloc[-1] > 0,
)

# %% [markdown]
# ### The path that the real Pythia takes
#
# Michaelov, Levy and Bergen (2025) ran Pythia's real checkpoints, and released how closely each agrees
# with **n-gram models** of the Pile. A 1-gram model knows only how common a token is, a 2-gram model
# looks one token back, and a 3-gram model two. Their words are not ours and have no ratings, so they
# cannot show the peak in novelty. They can show its supposed cause. Beside them we put our own run,
# against n-gram models of the miniatures' text.

# %%
ngram_surprisal = score_with_pile_ngrams(config, words, pythia)
ngram_curves = {
    step: ngram_surprisal.corrwith(rows.surprisal.reset_index(drop=True), method="spearman")
    for step, rows in runs[main_run].groupby("step")
}
ngram_curves = pd.DataFrame(ngram_curves).T.rename_axis("step")

if sample:  # a sample run downloads nothing, so `ngram_curves` substitutes for the released curves
    released_curves = pd.concat({"seed1234": ngram_curves}, names=["seed"])
else:
    released_curves = load_pythia_ngram_correlations()
pythia_curves = released_curves.loc["seed1234"]  # the seed of the published Pythia-70M

# %% tags=["hide-input", "data-ngrams"]
fig, (pythia_ax, run_ax) = plt.subplots(1, 2, sharey=True)
for order, colour_name in zip(ngram_curves, ["frequency", "extra", "contrast"], strict=True):
    colour, curve = COLOURS[colour_name], pythia_curves[order]
    for _, seed_curves in released_curves.groupby("seed"):
        pythia_ax.plot(seed_curves[order].droplevel("seed"), color=colour, alpha=0.2, linewidth=0.7)
    pythia_ax.plot(curve, color=colour, label=order)
    pythia_ax.plot(curve.idxmax(), curve.max(), "o", color=colour)
    run_ax.plot(ngram_curves[order], color=colour)
format_step_axis(pythia_ax, pythia_curves.index.max())
format_step_axis(run_ax)
pythia_ax.set(title="Pythia-70M, released", xlabel="Training step", ylabel="Spearman's correlation")
run_ax.set(title=main_label.capitalize(), xlabel="Training step")
fig.legend(loc="outside upper center", ncols=3)
unigram_step, bigram_step, trigram_step = pythia_curves.idxmax()
chapter.show_figure(
    fig,
    f"Pythia-70M agrees most with 1-grams at step {unigram_step:,}, the step of the paper's peak. "
    f"It then agrees most with 2-grams at step {bigram_step:,}, and with 3-grams at step "
    f"{trigram_step:,}. Faint lines are other seeds. Step 1, which repeats step 0, is left out.",
    "Two line charts of agreement with 1-, 2- and 3-gram models against training step, for Pythia "
    "and our run.",
    holds=128 == unigram_step <= bigram_step <= trigram_step,
)
unigram_curve, bigram_curve = ngram_curves["1-gram"], ngram_curves["2-gram"]
final_unigram, final_bigram = unigram_curve.iloc[-1], bigram_curve.iloc[-1]
crossover_step = pythia_curves.index[pythia_curves["2-gram"] > pythia_curves["1-gram"]].min()
chapter.show_text(
    f"""**Our miniature gets only a short way along this path.** Its agreement with 1-grams has
    peaked, and that with 2-grams is still rising. At its last step they are {final_unigram:.2f} and
    {final_bigram:.2f}, so they have not yet crossed, as Pythia's have by step {crossover_step:,.0f}
    of 143,000. That fits its slight fall. Our n-gram models are counted on little text, so compare
    the shapes and not the heights.""",
    holds=unigram_curve.max() > final_unigram > final_bigram > bigram_curve.iloc[-3],
)

# %% [markdown]
# ### The part that frequency does not explain
#
# Later training teaches the model to use context. That makes surprisal less like frequency, which
# costs it its correlation with novelty. But is the new part useless? We hold all three measures of
# frequency and the word's length fixed, and correlate what is left of surprisal with novelty.

# %%
partial_replicates = replicates["Controlled", "Spearman"]
peak_partial, final_partial = partial_replicates[peak_step], partial_replicates[last_step]
partial_correlations = {"At the best step": peak_partial, "At the last step": final_partial}
partial_correlations["Change"] = final_partial - peak_partial
partial_intervals = percentile_interval(pd.DataFrame(partial_correlations))
partial_intervals.index.name = "checkpoint"

# %% tags=["hide-input", "data-controlled"]
fig, ax = plt.subplots()
draw_curves(ax, *MAIN_CURVE, COLOURS["model"])
draw_curves(ax, "Controlled", "Spearman", COLOURS["second model"])
ax.axhline(0, color=COLOURS["neutral"], linewidth=0.8)
ax.axhline(unigram_interval.estimate, color=COLOURS["frequency"], label="Pile unigram")
ax.plot([], [], color=COLOURS["model"], label="Surprisal")
ax.plot([], [], color=COLOURS["second model"], label="Surprisal, controlled")
ax.set(xlabel="Training step", ylabel="Spearman's correlation with novelty")
fig.legend(loc="outside upper center", ncols=3)
chapter.show_figure(
    fig,
    f"With frequency and length held fixed, the correlation of {main_label} is "
    f"{partial_intervals.estimate['At the best step']:.2f} at its best step and "
    f"{partial_intervals.estimate['At the last step']:.2f} at its last. Thin lines are any other "
    f"runs. At the end, NLF-LM is {describe_coverage(last_step)}.",
    "Line chart of the raw and the controlled correlation with novelty against training step.",
)
chapter.show_text(
    f"""From the best checkpoint to the last, **what surprisal adds to frequency grows**: the
    difference in partial correlation is {format_estimate(partial_intervals.loc["Change"])}.""",
    holds=partial_intervals.low["Change"] > 0,
)

# %% [markdown]
# ## Three things to remember
#
# 1. A language model learns which words are common before it learns anything about context.
# 2. It agrees best with ratings of novelty at about that stage. Later the raw correlation slips,
#    while the part that frequency cannot explain grows.
# 3. To choose a checkpoint by its raw correlation with people's judgements is to reward frequency.
#    It does not show that people predict as that checkpoint does.
#
# ## Limits
#
# - Our miniature's fall is far smaller than Pythia's, and it is clear only by Spearman's correlation.
# - A miniature stops long before it is a good language model, so it can show only the start of a
#   fall. Its sample of the Pile has six of the Pile's parts, and not in their proportions.
# - The best step is chosen on the same words that measure the fall, which favours a fall a little.
#   The second exercise avoids that.
# - Intervals cover the choice of texts. The spread between runs shows the luck of training.
# - The paper does not spell out how NLF-LM treats case, spaces or unseen words. Ours is one reading.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "How could you tell that a checkpoint ignores context?",
    1,
    [
        ("Its surprisal is high.", "A poor model can still use context."),
        (
            "It gives a word nearly the same surprisal in every sentence.",
            "Only context differs between those sentences, so only context could move the number.",
        ),
        ("It correlates with novelty.", "A model that uses context does so too."),
    ],
)
show_quiz(
    "After the peak, the correlation with novelty falls. Has the model got worse?",
    2,
    [
        (
            "Yes, it has overfitted.",
            "Nothing here shows that. The ratings are not what it was trained to predict.",
        ),
        (
            "Yes, it has lost what it knew about novelty.",
            "What it adds to frequency grows over those same steps.",
        ),
        (
            "No. It has become less like frequency, which the ratings follow.",
            "A raw correlation mixes the two, and so it can fall while the model improves.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Is the peak an artefact of counting tokens? Find it again among the words of one token.
#
# <details><summary>Solution</summary>
#
# ```python
# is_single_token = np.array([len(ids) == 1 for ids in word_token_ids])
# for step, step_rows in runs[main_run].groupby("step"):
#     table = add_checkpoint_measures(step_rows)[is_single_token]
#     print(step, round(table.surprisal.corr(table.novelty, method="spearman"), 3))
# ```
#
# </details>
#
# **2.** Choose the best step on half of the fragments, and measure its fall on the other half.
#
# <details><summary>Solution</summary>
#
# ```python
# surprisal_by_step = pd.DataFrame(
#     {step: rows.surprisal.to_numpy() for step, rows in runs[main_run].groupby("step")}
# )
# is_validation = pd.factorize(words.fragment)[0] % 2 == 0
# validation_rho, test_rho = (
#     surprisal_by_step[mask].corrwith(words.novelty, method="spearman")
#     for mask in (is_validation, ~is_validation)
# )
# selected_step = validation_rho.idxmax()
# print(selected_step, test_rho[selected_step] - test_rho.iloc[-1])
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
provenance.report_findings(
    "Pythia-70M's released curves", {"unigram_step": pythia_curves["1-gram"].idxmax()}
)
tables = {
    "ngrams": ngram_curves,
    "curves": curves.join(coverage),
    "peaks": peaks,
    "published": claim_intervals,
    "rivals": baseline_intervals,
    "controlled": partial_intervals,
    "context": pd.concat(context_shares, names=["run"]).to_frame("share"),
}
basis = f"{main_run}, {len(words):,} words"
if checkpoints == "pythia":
    tables["checkpoints"] = checkpoint_hashes
else:
    basis = f"miniature of {basis}"
nlf_peak = peaks.sort_index().loc[main_run, "Surprisal and NLF-LM", "Spearman"]
provenance.report_findings(
    basis,
    {
        "rise": increase,
        "peak": claim_intervals.iloc[0],
        "together": claim_intervals.iloc[2],
        "fall": decreases.loc[main_run],
        "fall_pearson": peaks.loc[main_run, MAIN_CURVE[0], "Pearson", "fall"],
        "like_unigram": unigram_rho,
        "context": 100 * peak_context_share,
        "controlled_change": partial_intervals.loc["Change"],
    },
)
provenance.report_findings(
    f"{basis}; NLF-LM {describe_coverage(peak_step)}", {"with_nlf_lm": claim_intervals.iloc[1]}
)
provenance.report_findings(
    f"{basis}; NLF-LM {describe_coverage(last_step)} at the end", {"loosens": nlf_peak.loc["fall"]}
)
provenance.report_findings(
    f"{basis}; NLF-LM {describe_coverage(min_nlf_advantage.name)}",
    {"least_lead": min_nlf_advantage},
)
provenance.report_findings(
    f"Pile counts, {len(words):,} words", {"unigram": baseline_intervals.loc["Pile unigram"]}
)
chapter.finish(**tables)
