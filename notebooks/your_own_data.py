# %% [markdown]
# # Is *my* surprisal effect a frequency effect?
#
# You have a spreadsheet of sentences, and perhaps reading times or ratings. This chapter gives your table back with
# surprisal, entropy, frequency and length added. If you name an outcome, it then asks of your data
# what [Part III](metaphor_novelty.ipynb) asked of metaphors: does surprisal add anything once
# frequency, length and position are held fixed? **If the slope's interval still excludes zero
# then, your effect is more than frequency, as far as a word list can measure that.** Where words recur,
# it also compares each word with itself in other contexts. It compares your conditions and your
# models too, and saves figures and a methods paragraph for your paper.
#
# ```sh
# papermill notebooks/your_own_data.ipynb out.ipynb -p input stimuli.xlsx -p model gpt2 \
#     -p outcome rt -p output_dir results
# ```
#
# In Colab, upload the file, fill in the form and run all cells. If you need only the scores,
# `improbable score stimuli.xlsx -o scored.tsv` is quicker, and `improbable check scored.tsv --outcome rt` prints the verdict. The file may be CSV, TSV, xlsx, JSON Lines,
# Parquet or plain text, of up to 500 MB and five million words, in one of these shapes:
#
# | Your rows | Columns, by their usual names | What is scored |
# |---|---|---|
# | A text | `sentence` or `text` | Every word, or with `whole` the text |
# | A sentence with a target | `sentence`, and `target`, `word_index`, or `start` and `end` | The target |
# | A cloze item | `frame` and `target` | The target, in its blank |
# | A word or a region | `word` or `region`, with `item` or `sentence_id` | That word or region |
# | A pair | `sentence_good` and `sentence_bad` | Both sentences |
#
# Columns called `participant`, `item`, `condition` and `context` are used too. If yours have other names,
# give them as parameters; [the guide](../book/own_data.md) has the details. By default the
# chapter downloads a model and no data, and runs on a small example: **model-written sentences with
# simulated reading times, which depend on frequency and not on context**.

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
# Your file, or "example", or "natural_stories".
input = "example"  # @param {type:"string"}
# A hub id or a folder. Separate several with commas.
model = "openai-community/gpt2"  # @param {type:"string"}
# The column to predict: numbers, or two labels. Separate several with commas.
outcome = ""  # @param {type:"string"}
# Further columns to hold fixed, such as the trial's number.
covariates = ""  # @param {type:"string"}
# How many previous words' slopes the verdict adds to the word's own: 0, 1 or 2.
spillover = 0  # @param {type:"integer"}
# "log" analyses the logarithm of the outcome.
transform = ""  # @param ["", "log"]
# The lowest and highest outcome to keep, such as "100,3000". Either may be left out.
trim = ""  # @param {type:"string"}
# The columns that define your conditions, such as "ambiguity,length". By default, the condition column.
factors = ""  # @param {type:"string"}
# A wordfreq code such as en, de or zh, or yue for Cantonese.
language = "en"  # @param {type:"string"}
# Leave a column empty to look for its usual names, or set it to "none".
text_column = ""  # @param {type:"string"}
word_column = ""  # @param {type:"string"}
index_column = ""  # @param {type:"string"}
start_column = ""  # @param {type:"string"}
end_column = ""  # @param {type:"string"}
context_column = ""  # @param {type:"string"}
frame_column = ""  # @param {type:"string"}
region_column = ""  # @param {type:"string"}
sentence_id_column = ""  # @param {type:"string"}
story_column = ""  # @param {type:"string"}
trial_column = ""  # @param {type:"string"}
participant_column = ""  # @param {type:"string"}
item_column = ""  # @param {type:"string"}
condition_column = ""  # @param {type:"string"}
# The number of a sentence's first word, 0 or 1, if the table does not show which.
first_index = None  # @param {type:"raw"}
# What joins words: " " or "". None gives "" for scripts without spaces, and " " for others.
sep = None  # @param {type:"raw"}
# True scores each sentence as one, as for ratings of acceptability.
whole = False  # @param {type:"boolean"}
# True scores the good rows, and notes the cause in the bad ones.
skip_bad_rows = False  # @param {type:"boolean"}
# The encoding of a text file.
encoding = "utf-8"  # @param {type:"string"}
# The sheet of a workbook that has several.
sheet = ""  # @param {type:"string"}
# The word-boundary correction. "space" is the published rule.
correction = True  # @param ["True", "False", "'space'"] {type:"raw"}
# True scores the characters as they are typed.
verbatim = False  # @param {type:"boolean"}
# False leaves each text's first word without a value.
start_token = True  # @param {type:"boolean"}
revision = ""  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
dtype = "float32"  # @param ["float32", "bfloat16", "float16"]
output_dir = "results"  # @param {type:"string"}
# True ignores the cache. With "natural_stories" it also ignores the stored check.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from helpers.tables.columns import DEFAULT_NAMES
from improbable_book.display import Chapter
from improbable_book.parameters import (
    COLUMNS_RULE,
    LIMITS_RULE,
    NAMES_RULE,
    make_choice_rule,
    make_integer_rule,
    make_optional_rule,
)

column_parameters = [f"{role}_column" for role in DEFAULT_NAMES]
chapter = Chapter(
    "your_own_data",
    globals(),
    fixed_prose=False,
    model=NAMES_RULE,
    spillover=make_integer_rule(0, 2),
    first_index=make_optional_rule(make_integer_rule(0, 1)),
    sep=make_optional_rule(make_choice_rule(" ", "")),
    correction=make_choice_rule(True, False, "space"),
    transform=make_optional_rule(make_choice_rule("log")),
    trim=make_optional_rule(LIMITS_RULE),
    **dict.fromkeys(["outcome", "covariates", "factors", *column_parameters], COLUMNS_RULE),
)
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import re
import warnings
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from helpers import compare_conditions, compare_models, confound_check, load_model, score_table
from helpers.analysis.export import add_skipping_checks, name_analysis_files
from helpers.analysis.jackknife import compute_jackknife_intervals
from helpers.analysis.summary import format_interval
from helpers.errors import UserError
from helpers.lm import shorten_model_names
from helpers.tables.schema import has_versions, read_schema
from improbable_book import provenance
from improbable_book.display import (
    COLOURS,
    draw_dot_plot,
    escape_markdown,
    show_interval_table,
    show_provenance_table,
    show_quiz,
    show_table,
)
from improbable_book.experiments import Study, check_natural_stories

warnings.filterwarnings("ignore", "zipf_frequency is left empty")  # reported by a cell below
if sample:
    model, revision = ["EleutherAI/pythia-70m"], None
option_names = ["first_index", "sep", "whole", "verbatim", "skip_bad_rows", "encoding", "sheet"]
reader_options = {name: globals()[name] for name in [*option_names, *column_parameters]}

# %% [markdown]
# ## Your table
#
# The table is read before any model is loaded, so a fault in it shows at once.

# %%
outcome_options = {"transform": transform, "trim": trim}
options = {"factors": factors, **outcome_options, **reader_options}
study = Study(config, input, language, outcome, covariates, output_dir, **options)
stimuli = study.stimuli

# %% tags=["hide-input"]
chapter.show_text(f"""{len(stimuli.table):,} rows hold {len(stimuli.texts):,} different texts, read as
    **{stimuli.layout}**. Check that each column was taken for what it is.""")
roles = stimuli.columns | {"outcome": study.outcomes, "covariates": study.covariates}
roles["factors"] = study.factors if factors else []
roles = {role: ", ".join(map(str, names)) for role, names in roles.items() if names}
show_table(pd.DataFrame([roles], index=["Column"]), "The role of each column that is used.")

# %% [markdown]
# ## The measures
#
# Each text is scored on its own, and once, however many people read it. Surprisal and entropy are in
# bits, as in [the chapter on surprisal](word_surprisal.ipynb). Frequency is on the Zipf scale: 3 is
# once in a million words, 6 is once in a thousand, and 0 is a word that the list lacks. Length counts
# letters and digits. Reading is often slowed by the word *before*, so each row also gets the values
# of the previous two words.

# %%
scored, model_methods = {}, []
for label, model_name in zip(shorten_model_names(model), model, strict=True):
    lm = load_model(model_name, revision, device, dtype, start_token=start_token)
    scored[label] = score_table(
        lm, stimuli, correction=correction, verbatim=verbatim, cache=config.cache
    )
    model_methods.append(lm.method(read_schema(scored[label]).correction))
    del lm  # one model in memory at a time

merged_scores = study.save_scores(scored)
first_scored = next(iter(scored.values()))

# %% tags=["hide-input"]
scores = study.select_scores(first_scored)
no_frequency_reason = read_schema(first_scored).no_frequency_reason
if input != "natural_stories":  # this corpus has a separate licence, so its text is not displayed
    texts = scores.filter(regex="^scored_text(?!_id)").drop_duplicates()
    show_table(texts[:4], "The first texts, as the model read them.", index=False)
    preview = scores.filter(regex="^(scored_word|surprisal|zipf_frequency|length|prev_surprisal$)")
    show_table(
        preview[:6], f"Some columns of the first rows, under {next(iter(scored))}.", index=False
    )
filenames = ", ".join(map(escape_markdown, study.score_filenames))
chapter.show_text(f"The last cell writes all {len(merged_scores):,} rows to {filenames}.")
for name, notes in study.select_scores(merged_scores).filter(regex="^scoring_note").items():
    for note, count in notes.value_counts().drop("", errors="ignore")[:10].items():
        chapter.show_text(
            f"**Rows with a note in {escape_markdown(name)}: {count:,}.** It reads: {escape_markdown(note)}"
        )
if no_frequency_reason:
    chapter.show_text(
        f"**There are no frequencies, because {escape_markdown(no_frequency_reason)}.** Check `language`."
    )
elif unlisted_fraction := (scores.filter(regex="^zipf_frequency") == 0).to_numpy().mean():
    chapter.show_text(
        f"{unlisted_fraction:.1%} of the words are not in the frequency list for `language='{language}'`."
    )

# %% [markdown]
# ## Are the conditions matched?
#
# Stimuli that were chosen to be unpredictable tend to be rarer words too, so a difference in reading time
# could have either cause. `compare_conditions` gives each condition's mean frequency, length, surprisal and outcome,
# and the differences between the conditions. With two `factors`, as in a 2 × 2 design, it gives each factor's
# *main effect*, averaged over the other factor. It also gives their *interaction*, which is how much one factor's effect changes with the other.
#
# A difference that is not significant does not show that two conditions are equal. We call them *matched* only if the
# whole 95% interval lies within a small margin of zero. A measure that you manipulated on purpose should of course differ.

# %%
conditions = None
if study.factors:
    outcomes = [] if has_versions(first_scored) else study.outcomes
    try:
        conditions = compare_conditions(merged_scores, study.factors, outcomes, **outcome_options)
    except UserError as error:
        chapter.show_text(f"**The conditions cannot be compared.** {escape_markdown(error)}")


# %% tags=["hide-input"]
def use_minus_sign(text):
    """Return `text` with a typographic minus sign in each negative number."""
    return re.sub(r"(?<![\w.])-(?=\d)", "−", text)


def format_intervals(rows):
    """Return the estimate and interval of each of `rows`, to three significant digits."""
    return rows.apply(format_interval, axis=1).map(use_minus_sign)


def show_message(message, prefix=""):
    """Display `message`, which is plain text, after the Markdown `prefix`."""
    chapter.show_text(f"{prefix} {escape_markdown(use_minus_sign(message))}")


def show_and_save(fig, name, caption, alt):
    """Save `fig` as PDF and SVG files called `name`, and display it with `caption` and `alt` text."""
    study.save_figure(fig, name)
    chapter.show_figure(fig, use_minus_sign(caption), alt)


def plot_conditions(means):
    """Plot the cell `means` of `compare_conditions`, with a panel for each measure."""
    measures = means.index.unique("measure")
    row_count, cell_count = -(-len(measures) // 4), len(means) // len(measures)
    size = (6.4, row_count * (0.9 + 0.3 * cell_count))
    fig, axes = plt.subplots(
        row_count, min(len(measures), 4), sharey=True, squeeze=False, figsize=size
    )
    for ax, measure in zip(axes.flat, measures, strict=False):
        rows = means[means.index.get_level_values("measure") == measure]
        rows.index = [", ".join(levels[:-1]) for levels in rows.index]
        kind = "frequency" if measure in ("zipf_frequency", "length") else "human"
        draw_dot_plot(ax, rows, COLOURS["model" if measure.startswith("surprisal") else kind])
        ax.set(xlabel=measure.replace("surprisal_", "surprisal,\n").replace("zipf_", "Zipf "))
        ax.locator_params(axis="x", nbins=3)
    for ax in axes.flat[len(measures) :]:
        ax.remove()
    caption = "Each condition's mean, with its 95% interval. To compare two conditions, use the intervals of their difference below."
    show_and_save(fig, "conditions", caption, "Dot plots of each measure's mean in each condition.")


if not study.factors:
    chapter.show_text("This needs a `condition_column`, or `factors`.")
if conditions:
    plot_conditions(conditions.means)
    differences = format_intervals(conditions.effects)
    columns = {name: differences.xs(name, level="measure") for name in conditions.statements}
    design = "; ".join(f"{name} varies {kind}" for name, kind in conditions.design.items())
    show_table(pd.DataFrame(columns), f"Differences between the conditions ({design}).")
    for statement in conditions.statements.values():
        show_message(statement, "-")

# %% [markdown]
# ## What it means to hold something fixed
#
# Here is a **simulated** experiment, with 150 sentences of five words. Its readers speed up along the
# sentence, and they stumble on very rare words. Surprisal plays no part in their times. But as in
# real text, surprisal is higher for rare words, and for words that have little context.

# %%
rng = np.random.default_rng(0)
position, zipf = np.tile([1, 2, 3, 4, 5], 150), rng.choice([2, 4, 6], 750)
surprisal = 24 - 2 * zipf - position + rng.normal(0, 2, 750)
reading_times = 350 - 12 * position + 50 * (zipf == 2) + rng.normal(0, 25, 750)

# %% [markdown]
# To hold frequency fixed, we predict both surprisal and the reading time from it, and keep what is
# left over of each. The slope between the two leftovers is the part that frequency cannot explain.
# Giving each frequency a mean of its own lets the prediction bend, where a straight line could not.


# %%
def fit_slope(*controls):
    """Return the slope of reading time on surprisal, after regressing both on `controls`."""
    design = np.column_stack([np.ones(750), *controls])
    x, y = (v - design @ np.linalg.lstsq(design, v)[0] for v in (surprisal, reading_times))
    return (x @ y) / (x @ x)


frequency_dummies, position_dummies = pd.get_dummies(zipf), pd.get_dummies(position)
simulated_slopes = {
    "Nothing": fit_slope(),
    "Frequency, as a straight line": fit_slope(zipf),
    "Frequency and position, each free to bend": fit_slope(frequency_dummies, position_dummies),
}

# %% tags=["hide-input"]
slope_table = pd.DataFrame(simulated_slopes.items(), columns=["Held fixed", "Slope (ms per bit)"])
show_table(slope_table, "A simulation in which the true slope is 0.", index=False)

# %% [markdown]
# With frequency as a straight line, an effect remains that we never put in. It goes once the
# curve is allowed for and position is held fixed too. Given the columns that `score_table` would add,
# `confound_check` finds the same last slope, and adds an interval.

# %%
simulated_table = pd.DataFrame({"surprisal": surprisal, "rt": reading_times})
simulated_table["zipf_frequency"], simulated_table["length"] = zipf, 4
simulated_table["scored_text_id"] = np.arange(750) // 5
simulated_table["position_in_text"] = simulated_table["position_in_sentence"] = position
simulated_table["ends_sentence"] = simulated_table["before_punctuation"] = position == 5

simulated_check = confound_check(simulated_table, "rt")
assert np.isclose(simulated_check.headline.estimate, fit_slope(frequency_dummies, position_dummies))
assert simulated_check.verdict == "unclear" and fit_slope(zipf) > simulated_check.headline.high
print(format_interval(simulated_check.headline), "ms per bit")

# %% [markdown]
# ## Comparing a word with itself
#
# A frequency list does not measure everything about a word. A Chinese character with many strokes, or an
# English word with an unusual spelling, can be both surprising to the model and slow to read in any context.
# We add such a hidden property to the **simulated** experiment, which now has 60 different words. Context still has no effect on the times.

# %%
word_ids = 20 * (zipf // 2 - 1) + rng.integers(20, size=750)
difficulty = rng.normal(0, 1, 60)[word_ids]
hidden_table = simulated_table.assign(
    scored_word=[f"word{word_id}" for word_id in word_ids],
    surprisal=surprisal + 2 * difficulty,
    rt=reading_times + 20 * difficulty,
)
hidden_slopes = confound_check(hidden_table, "rt").slopes.loc[["+ position", "+ word mean"]]

# %% tags=["hide-input"]
slope_table = format_intervals(hidden_slopes).to_frame("Slope (ms per bit)")
slope_table.index = ["Frequency and position", "These, and each word's mean surprisal"]
show_table(slope_table, "A simulation with a hidden property of the word. The true slope is 0.")
chapter.show_text(
    """Controlling for frequency and position leaves a false effect. The effect disappears when we also
    control for each word's mean surprisal over all its occurrences. The remaining **within-word slope** asks
    whether *the same word* is read more slowly in the contexts where it is more surprising, so no
    fixed property of the word can explain it.""",
    holds=hidden_slopes.low.iloc[0] > 0
    and hidden_slopes.low.iloc[1] < 0 < hidden_slopes.high.iloc[1],
)

# %% [markdown]
# ## What does surprisal add?
#
# Real words have too many frequencies for each to get its own mean, so the check uses a *spline*, a
# smooth curve with a few bends. It holds more and more fixed:
#
# 1. **Alone**, there is only a mean for each participant, and for each item that has several versions.
# 2. **Frequency and length** enter as splines, with flags for words that the list lacks, and for
#    compounds such as *so-and-so*, whose frequency the list estimates from their parts.
# 3. **Position** enters as a spline, with flags for first and last words and for punctuation.
# 4. Your **covariates** follow, if you name any.
# 5. **Repetition** is whether the word has occurred earlier in its text, and how often. A first mention is both surprising and slow to read.
# 6. The **word mean** is the word's mean surprisal, which gives the within-word slope.
# 7. The **previous words**' surprisal, frequency and length come last. A hard word often slows the reading
#    of the next one or two, which is called *spillover*. Each of these distances, or *lags*, gets its own slope.
#
# The verdict rests on one slope, the *headline*, which follows from your design and never from your outcome. It is the
# within-word slope of step 6 if at least half of your stimuli are words that occur in several contexts. Otherwise it is that of step 5, and compares
# different words.
#
# If you set `spillover` to 1 or 2, that many previous words move up from step 7 and enter before step 5. The headline is
# still at step 5 or 6, but it is then the sum of the slopes over those lags. We designed steps 5 and 6 and this sum after
# looking at this book's data, so the Natural Stories result below is not an independent test of them.
#
# Rows from one participant or one item are not independent, so the 95% intervals come from leaving out each participant and each item in turn. That
# method is called the **jackknife**. An outcome with two values is coded 0 and 1, so that a slope is a change in probability.
#
# Eye trackers often record a skipped word as a time of 0. If the zeros stand apart from all the other values, the check leaves them
# out of the times, and tests skipping as a second outcome. Reading times also have a long upper tail. `trim` excludes the values outside two limits,
# and `transform="log"` analyses the logarithm, so that a slope of 0.01 means about 1% more time per bit.

# %%
checks = {
    (label, name): confound_check(rows, name, study.covariates, spillover, **outcome_options)
    for label, rows in scored.items()
    for name in study.outcomes
}

# %% [markdown]
# For comparison with other work, we also give the plain correlations, with nothing held fixed.


# %%
def compute_correlations(data):
    """Return Pearson and Spearman correlations, with intervals, for a check's rows `data`."""

    def correlate_pairs(moments):
        return {f"{a} with {b}": moments.correlation(a, b) for a, b in pairs}

    variables = data.filter(["zipf_frequency", "length", "surprisal", "outcome"])
    pairs = [(name, "outcome") for name in variables.columns[:-1]]
    pairs += [("surprisal", name) for name in variables.filter(["zipf_frequency"])]
    clusters = [ids for _, ids in data.filter(["participant", "item"]).items() if ids.nunique() > 1]
    inputs = {"Pearson": variables, "Spearman": variables.rank()}
    results = {
        kind: compute_jackknife_intervals(rows, clusters, correlate_pairs)
        for kind, rows in inputs.items()
    }
    return pd.concat(results, names=["kind", "pair"])


correlation_tables = {
    key: compute_correlations(check.analysis)
    for key, check in checks.items()
    if check.verdict != "none"
}


# %% tags=["hide-input"]
LAG_LABELS = {"0": "This word", "1": "Previous word", "2": "Two words back", "sum": "Sum"}


def show_steps(table, label, unit):
    """Display each step of a check's `table`, for the model `label` and the outcome `unit`."""
    slopes, correlations, added_r2 = (
        table[table.statistic == name].set_index("held_fixed")
        for name in ["slope", "correlation", "added_r2"]
    )
    summary = format_intervals(slopes).to_frame(f"Slope ({unit} per bit)")
    if (slopes.lags != "0").any():
        summary["Lags summed"] = slopes.lags
    summary["Correlation"] = format_intervals(correlations)
    summary["Variance added (%)"] = 100 * added_r2.estimate
    summary = summary.rename({step: f"{step} (headline)" for step in slopes.index[slopes.headline]})
    show_table(summary, f"Surprisal under {label}, by what is held fixed.")


def draw_slopes(slopes, is_highlighted, xlabel):
    """Return a dot plot of `slopes` with a line at zero. The rows in `is_highlighted` are blue."""
    fig, ax = plt.subplots(figsize=(5.6, 0.9 + 0.3 * len(slopes)))
    draw_dot_plot(ax, slopes, [COLOURS["model" if flag else "neutral"] for flag in is_highlighted])
    ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    ax.locator_params(axis="x", nbins=4)
    ax.set(xlabel=xlabel)
    return fig


def plot_check(check, label, suffix):
    """Plot `check` for the model `label`, and save the figures with `suffix` in their names."""
    slope_label = f"Slope ({check.outcome} per bit, {label})"
    sums = {
        step: f"{step} (lags {lags})" for step, lags in check.slopes.lags.items() if lags != "0"
    }
    show_and_save(
        draw_slopes(check.slopes.rename(sums), check.slopes.headline, slope_label),
        f"slope_by_step{suffix}",
        "The slope of surprisal as more is held fixed, with 95% intervals. The headline is blue.",
        "Dot plot of the slope under each set of controls.",
    )
    bins = check.partial_effect(np.clip(check.analysis.stimulus.nunique() // 6, 2, 10))
    fig, ax = plt.subplots(figsize=(5, 3))
    ax.plot(bins.surprisal, bins.fitted, color=COLOURS["model"])
    ax.vlines(bins.surprisal, bins.low, bins.high, color=COLOURS["human"])
    ax.scatter(bins.surprisal, bins.estimate, s=22, color=COLOURS["human"], zorder=3)
    ax.set(xlabel=f"Adjusted surprisal ({label}, bits)", ylabel=f"Adjusted {check.outcome}")
    show_and_save(
        fig,
        f"partial_effect{suffix}",
        "The partial effect of the word's own surprisal: both axes are adjusted for the headline's controls. "
        f"Each dot is the mean of about {bins.rows.mean():,.0f} rows, and the line is the fitted slope.",
        "The adjusted outcome in bins of adjusted surprisal, with intervals and a regression line.",
    )
    if check.lags.estimate.notna().any():
        lags = check.lags.rename(LAG_LABELS)
        show_and_save(
            draw_slopes(lags, lags.index == "Sum", slope_label),
            f"slope_by_lag{suffix}",
            "The slopes of the word's own surprisal and of the previous words' surprisal, from one regression.",
            "Dot plot of the slope at each lag, and of their sum.",
        )
    else:
        chapter.show_text("""There are no slopes by lag. They need previous words whose surprisal varies, and
            it does not if, for example, the versions of an item are identical up to the target.""")


if not checks:
    chapter.show_text("This needs an `outcome` column.")
file_stems = name_analysis_files(checks)
for (label, name), check in add_skipping_checks(checks).items():
    heading = f"**{escape_markdown(check.outcome)} under {escape_markdown(label)}.**"
    if check.verdict == "none":
        show_message(check.statement, heading)
        continue
    cluster_counts = " and ".join(f"{n:,} {kind}" for kind, n in check.clusters.items())
    counts = f"The check uses {len(check.analysis):,} of {len(merged_scores):,} rows, from {cluster_counts}."
    exclusions = [f"It leaves out {n:,} that {reason}." for reason, n in check.exclusions.items()]
    show_message(" ".join([counts, *exclusions]), heading)
    show_steps(check.table, label, check.outcome)
    show_message(check.statement, f"**The verdict is {check.verdict}.**")
    for notice in check.notices:
        show_message(notice, "**Note.**")
    plot_check(check, label, file_stems[label, name].removeprefix("analysis"))
    if (label, name) in correlation_tables:
        show_interval_table(
            correlation_tables[label, name], "kind", "Correlations, with nothing held fixed."
        )

# %% [markdown]
# ## Which model predicts your outcome best?
#
# Two models' slopes cannot be compared directly, because a model whose surprisal varies less gets a steeper slope for the same fit.
# The usual measure is instead the **gain in log-likelihood**: how much better a regression predicts the outcome when we add a model's
# surprisal to the controls. `compare_models` measures the gain by *cross-validation*. It fits the regression on nine tenths of the items and tests it on
# the remaining tenth, ten times over, with the same rows for every model. It also gives each model's *perplexity*, which is 2 to the power of its mean
# surprisal per word. The model with the lowest perplexity predicts the text best, but it does not always predict readers best.

# %%
comparisons = {}
for name in study.outcomes if len(scored) > 1 else []:
    try:
        comparisons[name] = compare_models(
            scored, name, study.covariates, spillover, **outcome_options
        )
    except UserError as error:
        chapter.show_text(
            f"**No comparison for {escape_markdown(name)}.** {escape_markdown(error)}"
        )


# %% tags=["hide-input"]
def plot_models(models, name, suffix):
    """Plot the gain and perplexity of `models` for the outcome `name`. `suffix` ends the file name."""
    fig, (gain_ax, perplexity_ax) = plt.subplots(
        1, 2, sharey=True, figsize=(6.4, 1.1 + 0.3 * len(models))
    )
    draw_dot_plot(gain_ax, models, COLOURS["model"])
    gain_ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    gain_ax.set(xlabel=f"Held-out gain for {name}\n(nats per observation)")
    draw_dot_plot(perplexity_ax, select_interval(models, "perplexity"), COLOURS["neutral"])
    perplexity_ax.set(xlabel="Perplexity per word")
    for ax in (gain_ax, perplexity_ax):
        ax.locator_params(axis="x", nbins=4)
    show_and_save(
        fig,
        f"model_comparison{suffix}",
        "A higher gain means a better prediction of the outcome, and a lower perplexity a better prediction "
        "of the words. Two intervals can overlap even when the paired difference is clear.",
        "Dot plots of each model's gain in log-likelihood and its perplexity.",
    )


def select_interval(rows, name):
    """Return the column `name` of `rows` and its two limits, as estimate, low and high."""
    return rows[[name, f"{name}_low", f"{name}_high"]].set_axis(["estimate", "low", "high"], axis=1)


if len(scored) == 1 or not study.outcomes:
    chapter.show_text("""This needs an `outcome`, and several names in `model`, such as
        `gpt2,EleutherAI/pythia-70m`. Exercise 3 tries it on the simulated experiment.""")
for number, comparison in enumerate(comparisons.values(), start=1):
    models, pairs, name = comparison.models, comparison.pairs, comparison.outcome
    summary = format_intervals(models).to_frame("Gain (nats per observation)")
    summary["Perplexity"] = format_intervals(select_interval(models, "perplexity"))
    show_table(
        summary,
        f"Each model's held-out gain for {name}, on the same {len(comparison.rows):,} rows.",
    )
    plot_models(models, name, f"_{number}" if len(comparisons) > 1 else "")
    summary = format_intervals(pairs).to_frame("Difference in gain")
    summary["Better"] = pairs.better.replace("", "unclear")
    summary.index = [f"{first} − {second}" for first, second in pairs.index]
    show_table(summary, "Paired differences between the models.")

# %% [markdown]
# ## For your paper
#
# Reviewers often ask for a mixed model. Beside its tables, the chapter writes the rows that the check
# used and an R script that fits the same controls with lme4. It saves each figure above as PDF and SVG, in the
# directory `figures`, and drafts a methods paragraph.


# %% tags=["hide-input"]
def stack_tables(tables, *names):
    """Concatenate `tables` under index levels called `names`, or return None if there are none."""
    return pd.concat(tables, names=names) if tables else None


script_paths = study.save_checks(
    checks,
    conditions=conditions and conditions.effects.reset_index("effect").iloc[:, [1, 2, 3, 4, 0]],
    condition_means=conditions and conditions.means,
    correlations=stack_tables(correlation_tables, "model", "outcome"),
    models=stack_tables({name: c.models for name, c in comparisons.items()}, "outcome"),
    model_pairs=stack_tables({name: c.pairs for name, c in comparisons.items()}, "outcome"),
)
for (label, name), path in script_paths.items():
    show_message(f"For {name} under {label}, run Rscript on {path}.")
analyses = filter(None, [conditions, *checks.values(), *comparisons.values()])
paragraph = study.save_methods(model_methods, analyses, verbatim, not no_frequency_reason)
chapter.show_text(f"> {escape_markdown(paragraph)}")

# %% [markdown]
# ## On real reading times
#
# For comparison, here is the same check on Natural Stories (Futrell et al. 2021): mean self-paced
# reading times for each word of ten English stories. GPT-2 reads each story as one text, in
# overlapping windows where a story is longer than its context. `check_natural_stories` scores the stories
# and calls `confound_check`, or loads the stored result. `input="natural_stories"` runs it afresh, with any model.


# %%
# The stored run is read even in a sample run. `recompute` applies only if this corpus is the input.
stories_config = replace(config, sample=False, recompute=recompute and input == "natural_stories")
stories_table = check_natural_stories(stories_config, device)
stories = stories_table.set_index(["statistic", "held_fixed"]).sort_index()
raw_slope, controlled_slope = stories.loc["slope", "Alone"], stories.loc["slope", "+ position"]
within_word_slope = stories.loc["slope", "+ word mean"]
summed_slope = stories.loc["slope_sum", "+ previous word"]

# %% tags=["hide-input"]
show_steps(stories_table, "GPT-2", "ms")
slope_reduction = 1 - controlled_slope.estimate / raw_slope.estimate
chapter.show_text(
    f"""Frequency, length and position take away {slope_reduction:.0%} of the slope, from
    {raw_slope.estimate:.2f} to {controlled_slope.estimate:.2f} ms per bit. The effect remains when each word is
    compared with itself: the headline slope is {format_interval(within_word_slope)} ms per bit. The intervals
    are over ten stories, with the readers averaged.""",
    holds=0 < controlled_slope.estimate < raw_slope.estimate
    and within_word_slope.headline
    and within_word_slope.low > 0,
)
statistics = ["slope_lag_0", "slope_lag_1", "slope_lag_2", "slope_sum"]
lags = stories.xs("+ previous word", level="held_fixed").loc[statistics]
lags.index = list(LAG_LABELS.values())
chapter.show_figure(
    draw_slopes(lags, lags.index == "Sum", "Within-word slope (ms per bit, GPT-2)"),
    "In self-paced reading, most of the effect of surprisal comes after the surprising word. Summed over the three "
    f"lags, each extra bit adds {summed_slope.estimate:.1f} ms, so a study of this kind should set spillover to 2.",
    "Dot plot of the slope at each lag in Natural Stories. The previous word has the largest slope.",
    holds=lags.estimate.iloc[0] < summed_slope.estimate / 2
    and lags.estimate.iloc[:3].argmax() == 1,
)

# %% [markdown]
# ## Three things to remember
#
# 1. Rare words, long words and early words are surprising too, so a raw slope can be large when the
#    true one is zero.
# 2. A design in which the same words occur in several contexts gives the strongest test. Choose `spillover`,
#    `trim` and `transform` before you see the results.
# 3. Readings by one person, or of one item, are not independent. Name those columns, or the
#    interval will be too narrow.
#
# ## Limits
#
# - No clear effect is not the same as no effect: read the interval. With only a few participants it
#   is wide, since it allows for people whom you did not test.
# - The check takes the effect of surprisal to be a straight line, so look at the figure of the partial effect.
#   Ratings are treated as numbers.
# - A slope between words controls for frequency only as far as the list measures it. A within-word slope controls for every fixed
#   property of the word, but not for other properties of the context. Plausibility and the order of trials are controlled only if you give them as covariates.
# - Each verdict is wrong about one time in twenty when there is no effect. If you try several models
#   or outcomes, report them all.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Your headline slope is 1.5 ms per bit, with an interval from −1 to 4. What may you write?",
    1,
    [
        ("Surprisal has no effect.", "An effect of 4 ms per bit fits these data too."),
        (
            "These data show no clear effect, and one of up to 4 ms per bit is possible.",
            "The interval says how large an effect could have been missed.",
        ),
        (
            "Surprisal has an effect of 1.5 ms per bit.",
            "That is the best guess, but zero fits the data too.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Would the check find an effect that is really there? Add 3 ms per bit to the simulated times.
#
# <details><summary>Solution</summary>
#
# The slope rises by exactly 3, and its interval now excludes zero.
#
# ```python
# effect_check = confound_check(simulated_table.assign(rt=reading_times + 3 * surprisal), "rt")
# print(effect_check.verdict, format_interval(effect_check.headline))
# ```
#
# </details>
#
# **2.** In the example, is surprisal's correlation with frequency as strong for the *previous* word,
# which nobody chose?
#
# <details><summary>Solution</summary>
#
# Count each stimulus once, and compare the two.
#
# ```python
# stimulus_rows = first_scored.drop_duplicates("scored_text_id")
# print(stimulus_rows.surprisal.corr(stimulus_rows.zipf_frequency))
# print(stimulus_rows.prev_surprisal.corr(stimulus_rows.prev_zipf_frequency))
# ```
#
# </details>
#
# **3.** Does the comparison of models prefer the more accurate one? Give the simulated times a true effect, and compare
# the true surprisal with a noisy copy of it.
#
# <details><summary>Solution</summary>
#
# Both models have a positive gain. The noisy model's gain is smaller, and the interval of the paired difference excludes zero.
#
# ```python
# accurate = simulated_table.assign(rt=reading_times + 6 * surprisal)
# noisy = accurate.assign(surprisal=surprisal + np.random.default_rng(1).normal(0, 2, 750))
# comparison = compare_models({"accurate": accurate, "noisy": noisy}, "rt")
# print(comparison.models.estimate, comparison.pairs[["estimate", "low", "high", "better"]])
# ```
#
# </details>
#
# **4.** The example's unexpected words are also rare, so it cannot separate the two properties. Design a better stimulus: find
# words that are surprising in *She stirred her coffee with a ___*, but common (Zipf 4 to 5) and short (4 to 6 letters).
#
# <details><summary>Solution</summary>
#
# `find_target_words` searches the frequency list for words whose surprisal, Zipf frequency and length all lie within the ranges that you give.
# The model does not judge grammar or plausibility, so read the sentences and keep the words that fit. Then score the new stimuli, and
# use `compare_conditions` to confirm that they are matched.
#
# ```python
# from helpers import find_target_words
#
# lm, frame = load_model(model[0]), "She stirred her coffee with a ___."
# targets = find_target_words(
#     lm, frame, surprisal=(15, 20), zipf_frequency=(4, 5), length=(4, 6), k=20
# )
# print(targets[["word", "surprisal", "zipf_frequency", "length"]])
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
provenance.record_source("computed", "the illustrations", "now, on simulated numbers")
if input == "example":
    provenance.record_source("computed", "the example's check", "now, on simulated reading times")
provenance.report_findings(
    f"GPT-2, {controlled_slope.rows:,} words of Natural Stories",
    {
        "slope_alone": raw_slope,
        "slope_controlled": controlled_slope,
        "slope_within_word": within_word_slope,
    },
)
study.commit_results()  # earlier results are replaced only now that the run is complete
show_provenance_table(config.sample)
