# %% [markdown]
# # When is surprisal more than frequency?
#
# In [Part III](metaphor_novelty.ipynb), surprisal told us little about a metaphor's novelty that a
# table of word counts had not told us already. But surprisal became famous for something else: people
# slow down on words that they did not expect. Is that frequency under another name too?
#
# We put the same question, with one model and one set of controls, to four ways of watching people
# read. **Surprisal adds a little to frequency in ordinary reading, mostly on the words that follow. It
# adds much more in the maze, a task in which the reader must choose each next word.**
#
# **You will learn** what those four measures are, what a partial R² says, and why the word before
# matters. Reading takes about 30 minutes. The chapter downloads GPT-2 and 12 MB of data.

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
# A hub id or a folder.
model = "openai-community/gpt2"  # @param {type:"string"}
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

chapter = Chapter("reading_times", globals())
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm

from helpers import confound_check, load_model, score_table, score_words
from improbable_book import provenance
from improbable_book.datasets import (
    load_garden_paths,
    load_graded_cloze,
    load_published_table,
    load_rated_metaphors,
    load_story_words,
    load_ucl_words,
)
from improbable_book.display import (
    COLOURS,
    draw_dot_plot,
    format_estimate,
    show_interval_table,
    show_quiz,
    show_reading_explorer,
    show_table,
)
from improbable_book.experiments import score_corpus
from improbable_book.stats import (
    bootstrap_pooled_means,
    bootstrap_residual_sum_of_squares,
    percentile_interval,
)

if sample:
    model, revision, n_resamples = "EleutherAI/pythia-70m", None, 100

# %% [markdown]
# ## Four ways to watch someone read
#
# **Eye tracking** follows the eyes over a page. They rest on a word, jump, and skip many short words
# altogether. A word's **first-pass time** is how long they stay on it before they first leave.
#
# In **self-paced reading**, the words are hidden, and each press of a key shows the next one. The time
# between presses is the word's reading time. It needs no camera, but readers fall into a rhythm, and
# their fingers lag behind their minds.
#
# The **maze** shows two words at each step, of which only one continues the sentence. The reader must
# choose it to go on. That is slow and unnatural, but nobody can get through without fitting each word to
# its context.
#
# The **N400** is a dip in the voltage on the scalp, about 400 ms after a word appears. It is deeper for
# a word that is hard to fit to the meaning so far. The reader does not have to do anything.

# %% tags=["hide-input"]
fig, ((eye_ax, self_paced_ax), (maze_ax, n400_ax)) = plt.subplots(2, 2, figsize=(6.4, 3.4))
text_style = {"ha": "center", "va": "center", "family": "DejaVu Sans Mono"}
for x, word in {0.1: "She", 0.36: "poured", 0.62: "the", 0.85: "gravy"}.items():
    eye_ax.text(x, 0.3, word, **text_style)
eye_ax.plot([0.1, 0.34, 0.83], [0.62] * 3, color=COLOURS["human"], linewidth=1)
eye_ax.scatter([0.1, 0.34, 0.83], [0.62] * 3, [90, 220, 520], COLOURS["human"])
for y, line in {
    0.8: "She ------ --- -----",
    0.5: "--- poured --- -----",
    0.2: "--- ------ the -----",
}.items():
    self_paced_ax.text(0.5, y, line, **text_style)
for y, pair in {
    0.8: ("poured", "ladder"),
    0.5: ("knew", "the"),
    0.2: ("gravy", "seemed"),
}.items():
    for x, word in zip([0.3, 0.7], pair, strict=True):
        edge_colour = COLOURS["human"] if word in ("poured", "the", "gravy") else "none"
        maze_ax.text(x, y, word, bbox={"fc": "none", "ec": edge_colour}, **text_style)
titles = [
    "Eye tracking: a larger dot is a longer look",
    "Self-paced: one word at a time",
    "Maze: choose the word that fits",
]
for ax, title in zip([eye_ax, self_paced_ax, maze_ax], titles, strict=True):
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_title(title, fontsize="medium")
    ax.axis("off")
time_ms = np.arange(700)
for amplitude, linestyle, label in [(1, "-", "Expected"), (4, "--", "Unexpected")]:
    voltage = 2 * np.exp(-(((time_ms - 190) / 45) ** 2)) - amplitude * np.exp(
        -(((time_ms - 400) / 80) ** 2)
    )
    n400_ax.plot(time_ms, voltage, linestyle, color=COLOURS["human"], label=label)
n400_ax.set(xlabel="Time after the word (ms)", ylabel="Voltage", yticks=[])
n400_ax.set_title("N400: a dip in voltage", fontsize="medium")
n400_ax.legend(fontsize="x-small", loc="lower left")
chapter.show_figure(
    fig,
    "Sketches of the four measures. They are illustrations, with a model-written sentence, and not data.",
    "Four sketches: dots over a sentence, a masked sentence, pairs of words to choose from, and two brain waves.",
)

# %% [markdown]
# ## One sentence
#
# The **UCL** corpus (Frank et al. 2013, 2015) has three of these measures for the same short sentences
# from narratives. Each value is a mean over readers, in which a skipped word counts as 0. We leave out each
# sentence's first and last word, and add surprisal and frequency to the rest.

# %%
lm = load_model(model, revision, device, dtype)
ucl = score_table(lm, load_ucl_words(sample), first_index=0, cache=config.cache)
example = ucl[ucl.unit == (0 if sample else 152)]

# %% tags=["hide-input"]
example_table = example[["word", "zipf_frequency", "surprisal", "First pass", "Self-paced", "N400"]]
show_table(
    example_table.set_axis(
        ["Word", "Frequency", "Surprisal (bits)", "First pass (ms)", "Self-paced (ms)", "N400"],
        axis=1,
    ),
    "Part of a sentence from the UCL corpus. Frequency is on the Zipf scale, where one more means ten times as common.",
    digits=1,
    index=False,
)

# %% [markdown]
# The eyes spend least on words such as *a* and *of*. Such words tend to be expected, but they are also short
# and common, so this sentence cannot tell us which of the three matters.
#
# To find out, we predict the time twice. The first regression knows only the **controls**: frequency,
# length and position. The second knows surprisal too. The **partial R²** is the share of the first one's
# squared error that the second removes. If the controls leave an error of 200, and surprisal brings it
# down to 190, the partial R² is 5%. With no controls, the same ratio is the ordinary **R²**.
#
# These three controls enter as in [the confound check](your_own_data.ipynb), which lets each of them bend.


# %%
def compute_rss(y, *columns):
    """Return the residual sum of squares of the regression of `y` on `columns`."""
    return sm.OLS(y.to_numpy(), np.column_stack([np.ones(len(y)), *columns])).fit().ssr


first_pass_check = confound_check(ucl, "First pass")
first_pass, surprisal, controls = (
    first_pass_check.analysis.outcome,
    first_pass_check.analysis.surprisal,
    first_pass_check.design(),
)
r2 = 1 - compute_rss(first_pass, surprisal) / compute_rss(first_pass)
partial_r2 = 1 - compute_rss(first_pass, controls, surprisal) / compute_rss(first_pass, controls)
print(f"R² {r2:.1%}, partial R² {partial_r2:.1%}")

# The check's own partial correlation is the square root of this.
correlations = (
    first_pass_check.table.query("statistic == 'correlation'").set_index("held_fixed").estimate
)
assert np.isclose(correlations["+ position"] ** 2, partial_r2)

# %% [markdown]
# ## The ladder
#
# Now we do that for every measure. **Natural Stories** (Futrell et al. 2021) is ten stories that one
# group read at their own pace, and another read as a maze (Boyce and Levy 2023). We keep the words that
# have both times. The ratings of novelty are those of Part III. Intervals are 95%, from resampling whole
# sentences, or whole fragments of text for the ratings. `score_corpus` calls `score_table`, or loads the
# scores that are stored with the book.
#
# The file of mean self-paced times that we download lists each time one word early. The corpus's authors
# corrected their main file in May 2025, and we apply the same shift.

# %%
stories = score_corpus(config, lm, "Natural Stories", load_story_words(sample))
stories = stories.dropna(subset="Maze")
metaphors = load_rated_metaphors(sample).rename(columns={"fragment": "unit", "novelty": "Novelty"})
metaphors = metaphors[["text", "start", "end", "unit", "Novelty"]]
metaphors = score_corpus(config, lm, "metaphors", metaphors)
corpora = {
    "Metaphors": (metaphors, ["Novelty"]),
    "UCL": (ucl, ["First pass", "Self-paced", "N400"]),
    "Stories": (stories, ["Self-paced", "Maze"]),
}


def select_rows_and_controls(rows, outcome, spillover=0):
    """Return the `rows` that the confound check of `outcome` uses, and its control columns."""
    check = confound_check(rows, outcome, spillover=spillover)
    return rows.iloc[check.analysis.row - 1].reset_index(drop=True), check.design()


def bootstrap_partial_r2(rows, outcomes, predictor, *controls):
    """Return the partial R² (%) of `predictor` given `controls`, for each resample and outcome."""
    reduced_rss, full_rss = (
        bootstrap_residual_sum_of_squares(rows[outcomes], columns, rows.unit, n_resamples, seed)
        for columns in ([*controls], [*controls, predictor])
    )
    return 100 * (1 - full_rss / reduced_rss)


replicates = {}
for corpus, (rows, outcomes) in corpora.items():
    rows, controls = select_rows_and_controls(rows, outcomes[0])
    replicates["Alone", corpus] = bootstrap_partial_r2(rows, outcomes, rows.surprisal)
    replicates["Controlled", corpus] = bootstrap_partial_r2(
        rows, outcomes, rows.surprisal, controls
    )
replicates = pd.concat(replicates, axis=1, names=["analysis", "corpus", "outcome"])
r2_intervals = percentile_interval(replicates)
assert np.isclose(r2_intervals.estimate["Controlled", "UCL", "First pass"], 100 * partial_r2)

# %% tags=["hide-input", "data-ladder"]
MEASURE_LABELS = {
    ("Metaphors", "Novelty"): "Ratings of novelty",
    ("UCL", "Self-paced"): "Self-paced, sentences",
    ("UCL", "First pass"): "Eye tracking, sentences",
    ("UCL", "N400"): "N400, sentences",
    ("Stories", "Self-paced"): "Self-paced, stories",
    ("Stories", "Maze"): "Maze, stories",
}


def label_measures(rows, measures=MEASURE_LABELS):
    """Return the `rows` of `measures`, in that order, indexed by their labels."""
    return rows.loc[list(measures)].set_axis([MEASURE_LABELS[key] for key in measures])


fig, (raw_ax, controlled_ax) = plt.subplots(1, 2, sharey=True, sharex=True, figsize=(6.4, 3))
draw_dot_plot(raw_ax, label_measures(r2_intervals.loc["Alone"]), COLOURS["neutral"])
draw_dot_plot(controlled_ax, label_measures(r2_intervals.loc["Controlled"]), COLOURS["model"])
raw_ax.set(title="Surprisal alone", xlabel="R² (%)", xlim=(0, None))
controlled_ax.set(title="After the controls", xlabel="Partial R² (%)")
controlled_r2 = r2_intervals.estimate["Controlled"]
chapter.show_figure(
    fig,
    "Once frequency, length and position are held fixed, a word's own surprisal explains a few percent at "
    f"most of what is left. The exception is the maze, where it explains {controlled_r2['Stories', 'Maze']:.0f}%.",
    "Two dot plots with intervals: the variance that surprisal explains in six measures, alone and after controls.",
    holds=controlled_r2.drop(("Stories", "Maze")).max() < 3
    and controlled_r2["Stories", "Maze"] > 12,
)
figure_values = {name: label_measures(r2_intervals.loc[name]) for name in ["Alone", "Controlled"]}
show_interval_table(
    pd.concat(figure_values),
    0,
    f"The same in percent, under {Path(model).name}.",
    1,
    fold="The figure's values",
)

# %% [markdown]
# Which control does the work? Choose a measure, and switch them on one at a time. Try eye tracking
# with length alone, and then the maze.

# %% tags=["remove-input"]
CONTROL_GROUPS = {
    "Frequency": ["zipf_frequency", "unlisted", "frequency_from_parts", "summed_zipf"],
    "Length": ["length", "n_words"],
    "Position": [
        "position_in_sentence",
        "position_in_text",
        "starts_sentence",
        "starts_text",
        "ends_sentence",
        "before_punctuation",
    ],
}
group_by_column = {name: group for group, names in CONTROL_GROUPS.items() for name in names}
explorer_r2 = {}
for corpus, (rows, outcomes) in corpora.items():
    rows, controls = select_rows_and_controls(rows, outcomes[0])
    control_groups = pd.Index(
        [group_by_column[name] for name in controls]
    )  # KeyError if unassigned
    for subset in (c for size in range(4) for c in combinations(CONTROL_GROUPS, size)):
        subset_controls = controls.loc[:, control_groups.isin(subset)]
        subset_replicates = bootstrap_partial_r2(rows, outcomes, rows.surprisal, subset_controls)
        for outcome, interval in percentile_interval(subset_replicates).iterrows():
            explorer_r2[MEASURE_LABELS[corpus, outcome], subset] = interval
show_reading_explorer(explorer_r2)

# %% [markdown]
# Do not read too much into the order of the rungs. The corpora differ in their texts, in their readers,
# and in how many readers each mean rests on, and a noisier mean has a lower R² whatever causes it. A fair
# comparison needs identical words. **Our main comparison is therefore the maze against self-paced reading
# on the same stories,** with the difference taken within each resample.

# %%
story_replicates = replicates["Controlled"]["Stories"]
difference_replicates = story_replicates["Maze"] - story_replicates["Self-paced"]
maze_difference = percentile_interval(difference_replicates.to_frame()).iloc[0]

# %% tags=["hide-input"]
chapter.show_text(
    f"""On the same {len(stories):,} words, **a word's own surprisal explains
    {format_estimate(maze_difference, 1)} points more in the maze.**
    The next section shows that this overstates the difference, because self-paced readers
    respond late. The two groups of readers were different people, and the maze's times also depend on the
    wrong word that was offered. So this compares two tasks as they were run, and not two kinds of mind.""",
    holds=maze_difference.low > 5,
)
chapter.show_text(
    f"""A higher R² does not show that the maze is the more reliable method. Boyce and Levy, who collected
    these maze data, first reported that it is. They [withdrew that claim](https://github.com/vboyce/natural-stories-maze/blob/5ec96b6d6f582e00de1d105029f79adb34b38084/Papers/Paper/manuscript_corrected.pdf)
    in November 2026, when a corrected analysis found that two halves of the readers agree about equally
    well in the two tasks. Our two
    sets of means also differ in precision: a typical maze mean rests on about {stories.maze_count.median():.0f}
    readers, and a self-paced one on {stories.self_paced_count.median():.0f}.""",
    holds=stories.maze_count.median() < stories.self_paced_count.median() / 5,
)

# %% [markdown]
# ## The word before
#
# The cost of a hard word often shows on the *next* one, because the eyes or the finger have already moved
# on. This is called **spillover**. To allow for it, we add the previous word's frequency and length to
# the controls, and let surprisal be two columns: this word's, and the previous word's. We then do the same
# with the two words before, an analysis that we added after seeing the data.

# %%
LAG_COLUMNS = ["prev_surprisal", "prev2_surprisal"]


def split_surprisals(rows, outcome, spillover):
    """Return the rows, the surprisals of each word and `spillover` previous words, and the controls."""
    rows, controls = select_rows_and_controls(rows, outcome, spillover)
    lag_columns = LAG_COLUMNS[:spillover]
    surprisals = np.column_stack([rows.surprisal, controls[lag_columns]])
    return rows, surprisals, controls.drop(columns=lag_columns)


def bootstrap_spillover_r2(spillover):
    """Return the joint partial R² (%) of the word's and `spillover` previous words' surprisals."""
    r2_by_corpus = {}
    for corpus in ["UCL", "Stories"]:
        rows, outcomes = corpora[corpus]
        rows, surprisals, controls = split_surprisals(rows, outcomes[0], spillover)
        r2_by_corpus[corpus] = bootstrap_partial_r2(rows, outcomes, surprisals, controls)
    return pd.concat(r2_by_corpus, axis=1, names=["corpus", "outcome"])


lag1_r2, lag2_r2 = bootstrap_spillover_r2(1), bootstrap_spillover_r2(2)
r2_by_analysis = {
    "This word": replicates["Controlled"][lag1_r2.columns],
    "With the word before": lag1_r2,
    "With two words before": lag2_r2,
}

MEASURE_PAIRS = [("Stories", "Maze", "Self-paced"), ("UCL", "First pass", "N400")]
MEASURE_PAIRS += [("UCL", "First pass", "Self-paced"), ("UCL", "N400", "Self-paced")]
differences = {
    (analysis, f"{corpus}: {first} − {second}"): r2[corpus, first] - r2[corpus, second]
    for analysis, r2 in r2_by_analysis.items()
    for corpus, first, second in MEASURE_PAIRS
}
differences = percentile_interval(pd.DataFrame(differences)).rename_axis(["analysis", "pair"])
maze_differences = differences.xs("Stories: Maze − Self-paced", level="pair")

# %% tags=["hide-input", "data-spillover", "data-spillover_two_words", "data-differences"]
figure_values = {
    analysis: label_measures(percentile_interval(r2), list(MEASURE_LABELS)[1:])
    for analysis, r2 in r2_by_analysis.items()
}
fig, ax = plt.subplots(figsize=(6.4, 3.4))
for (analysis, intervals), colour, offset in zip(
    figure_values.items(), ["model", "contrast", "extra"], [-0.22, 0, 0.22], strict=True
):
    draw_dot_plot(ax, intervals, COLOURS[colour], offset)
    ax.plot([], [], "o", color=COLOURS[colour], label=analysis)
ax.set(xlabel="Partial R² (%)", xlim=(0, None))
ax.legend(loc="upper right")
eye_minus_n400 = differences.xs("UCL: First pass − N400", level="pair").estimate
chapter.show_figure(
    fig,
    "The words before add much to eye tracking and to self-paced reading, and little to the N400 or the maze. "
    "They reverse the order of eye tracking and the N400.",
    "Dot plot with intervals of five measures' partial R², with no, one and two previous words.",
    holds=eye_minus_n400.iloc[0] < 0 < eye_minus_n400.iloc[1:].min(),
)
show_interval_table(
    pd.concat(figure_values), 0, "Partial R² in percent.", 1, fold="The figure's values"
)
show_interval_table(differences, "analysis", "Paired differences in partial R², in points.", 1)
by_pair = differences.groupby("pair")
is_consistent = by_pair.low.min(skipna=False).gt(0) | by_pair.high.max(skipna=False).lt(0)
chapter.show_text(
    """We claim only a difference that holds in all three analyses, and **only the maze's lead does**. Had we run one
    analysis alone, we might have ranked the eyes above the brain, or the brain above the eyes.""",
    holds=list(is_consistent.index[is_consistent]) == ["Stories: Maze − Self-paced"],
)
lag2_difference = maze_differences.loc["With two words before"]
lag2_estimates = lag2_r2["Stories"].iloc[0]
chapter.show_text(
    f"""**But the word alone exaggerates that lead.** With the two words before, surprisal explains
    {lag2_estimates["Self-paced"]:.0f}% in self-paced reading and {lag2_estimates["Maze"]:.0f}% in the maze.
    The lead shrinks from {maze_difference.estimate:.1f} points to {format_estimate(lag2_difference, 1)}.""",
    holds=lag2_difference.high < maze_difference.low,
)

# %% [markdown]
# ## Frequency fixed by design
#
# A regression holds frequency fixed only as well as we have measured it. An experiment can do it
# exactly, by showing one and the same word after different contexts. Brothers and Kuperberg (2021) wrote
# three for each target, with a high, a medium and a low **cloze probability**. That is the share of
# people who guess the word from its context. Their readers went at their own pace, and the time is for
# the target and the next two words.

# %%
trials = score_table(lm, load_graded_cloze(sample), first_index=0, cache=config.cache)
within_item_slope = confound_check(trials, "rt").headline
condition_means = trials.groupby("condition")[["surprisal", "rt"]].mean().sort_values("surprisal")

# %% tags=["hide-input", "data-graded_cloze"]
example_item = trials[trials.item == trials.item.iloc[0]]
example_item = example_item.drop_duplicates("condition").sort_values("surprisal")
item_table = example_item[["condition", "sentence", "surprisal"]].set_axis(
    ["Cloze", "Context and target", "Bits"], axis=1
)
show_table(
    item_table,
    "One of Brothers and Kuperberg's items, with the surprisal of its last word.",
    1,
    index=False,
)
show_table(
    condition_means.set_axis(["Surprisal (bits)", "Time (ms)"], axis=1),
    f"Means over all {trials.item.nunique()} items.",
    1,
)
chapter.show_text(
    f"""With a mean of its own for each item and each reader, **a bit of surprisal costs
    {format_estimate(within_item_slope, 1)} ms.** That cannot be frequency, since the word is the same.
    It is small beside a mean time of {trials.rt.mean():.0f} ms, which is why an effect can be certain and
    yet explain little.""",
    holds=within_item_slope.low > 0,
)

# %% [markdown]
# Would people's own guesses do better than the model's? De Varda, Marelli and Amenta (2024) collected
# them for every word of UCL. We turn those cloze probabilities into bits, and ask what each kind of
# surprisal explains, first after the controls and then after the other kind too.

# %%
rows, controls = select_rows_and_controls(ucl.dropna(subset="Cloze"), "N400")
outcomes = corpora["UCL"][1]
cloze_r2 = {
    "The model": bootstrap_partial_r2(rows, outcomes, rows.surprisal, controls),
    "People": bootstrap_partial_r2(rows, outcomes, rows.Cloze, controls),
    "The model, beyond people": bootstrap_partial_r2(
        rows, outcomes, rows.surprisal, controls, rows.Cloze
    ),
    "People, beyond the model": bootstrap_partial_r2(
        rows, outcomes, rows.Cloze, controls, rows.surprisal
    ),
}
cloze_r2["People − the model"] = cloze_r2["People"] - cloze_r2["The model"]
cloze_r2 = percentile_interval(pd.concat(cloze_r2, axis=1, names=["predictor", "outcome"]))

# %% tags=["hide-input", "data-cloze"]
chapter.show_text(
    f"""The released probabilities use add-one smoothing: every word gets one extra guess, so a word that nobody
    guessed still has a probability. Cloze surprisal therefore never exceeds {ucl.Cloze.max():.1f} bits, while the
    model's reaches {ucl.surprisal.max():.0f}. We leave out {ucl.Cloze.isna().sum()} capitalised words, such as *I*.
    The guesses were converted to lower case and these words were not, so they were all counted as never guessed.""",
    holds=ucl.Cloze.max() < ucl.surprisal.max() / 2,
)
show_interval_table(cloze_r2, "outcome", "Partial R² in percent, on the UCL corpus.", 1)
cloze_minus_model = cloze_r2.loc["People − the model"]
model_beyond_cloze = cloze_r2.loc["The model, beyond people"]
chapter.show_text(
    f"""**Neither is clearly better.** On the N400, people's guesses explain
    {format_estimate(cloze_minus_model.loc["N400"], 1)} points more than the model. That interval is wide
    beside the shares themselves, so a real difference could hide in it. Once people's guesses are known,
    the model adds little: {format_estimate(model_beyond_cloze.loc["N400"], 1)}
    percent on the N400, and less on the other two.""",
    holds=((cloze_minus_model.low < 0) & (cloze_minus_model.high > 0)).all()
    and model_beyond_cloze.estimate.max() < 0.5,
)

# %% [markdown]
# ## Bits, or probability?
#
# We have assumed that each *bit* costs the same. Then going from a probability of 1 in 100 to 1 in 10,000
# costs as much as going from certainty to 1 in 100. The rival view is that readers gain only by guessing
# the word, so that time falls in a straight line with *probability*, and all unlikely words cost alike.
#
# To see the shape without assuming it, we sort the words of the stories into ten equal bands of
# surprisal. Each band gets a mean of its own, with the controls held fixed.

# %%
rows, controls = select_rows_and_controls(stories, "Maze")
outcomes = corpora["Stories"][1]
rows["probability"], band = 2**-rows.surprisal, pd.qcut(rows.surprisal, 10, labels=False)


def estimate_band_effects(outcome):
    """Return each band's adjusted `outcome`, with an interval, relative to the first band."""
    design = np.column_stack([pd.get_dummies(band, drop_first=True), controls, np.ones(len(rows))])
    fit = sm.OLS(rows[outcome], design.astype(float)).fit(
        cov_type="cluster", cov_kwds={"groups": rows.unit}
    )
    intervals = fit.conf_int().set_axis(["low", "high"], axis=1).assign(estimate=fit.params)[:9]
    intervals = intervals.set_axis(range(1, 10)).reindex(range(10), fill_value=0)
    return intervals.join(rows.groupby(band)[["surprisal", "probability"]].mean())


band_effects = pd.concat(
    {outcome: estimate_band_effects(outcome) for outcome in outcomes}, names=["outcome", "band"]
)
surprisal_r2, probability_r2 = (
    bootstrap_partial_r2(rows, outcomes, rows[scale], controls)
    for scale in ["surprisal", "probability"]
)
scale_difference = percentile_interval(surprisal_r2 - probability_r2)

# %% tags=["hide-input", "data-shape"]
fig, axes = plt.subplots(2, 2, sharex="col", sharey="row", figsize=(6.4, 4.2))
for row_axes, outcome in zip(axes, outcomes, strict=True):
    for ax, scale in zip(row_axes, ["surprisal", "probability"], strict=True):
        bands = band_effects.loc[outcome]
        ax.plot(bands[scale], bands.estimate, "o-", color=COLOURS["human"], ms=4)
        ax.vlines(bands[scale], bands.low, bands.high, color=COLOURS["human"], linewidth=1)
    row_axes[0].set(ylabel=f"{outcome}:\nextra time (ms)")
axes[1, 0].set(xlabel="Surprisal (bits)")
axes[1, 1].set(xlabel="Probability")
chapter.show_figure(
    fig,
    "The same ten bands on two scales. Against bits, the maze's times lie near a straight line, while the "
    "self-paced effect on the word itself is small and its shape is less clear. Against probability, "
    "much of the cost is crowded among words that nobody would have guessed.",
    "Four line charts of extra reading time: two tasks, each against surprisal and against probability.",
    holds=scale_difference.low["Maze"] > 0,
)
chapter.show_text(
    f"""**In the maze, a straight line in bits fits better than one in probability,** by
    {format_estimate(scale_difference.loc["Maze"], 1)} points of partial R². In self-paced reading its lead is only
    {format_estimate(scale_difference.loc["Self-paced"], 1)}, which is too slight to rely on. Even the maze's result does not
    show that it fits better than every other curve. Nor does it end the debate: Brothers and Kuperberg, with
    people's cloze probabilities in their experiment, concluded that time is linear in probability.""",
    holds=scale_difference.low["Maze"] > 0 and 0 < scale_difference.estimate["Self-paced"] < 1,
)

# %% [markdown]
# ## Bigger is not better
#
# A larger model predicts text better. Does it predict readers better? Michaelov, Arnett and Bergen (2024)
# released the surprisal of these stories under five sizes of Pythia. Their values lack the
# [boundary correction](word_surprisal.ipynb) that ours have, so this section uses theirs alone.

# %%
PYTHIA_SIZES = ["160M", "410M", "1B", "1.4B", "2.8B"]
size_replicates = {
    (analysis, size): bootstrap_partial_r2(rows, outcomes, rows[size], *columns)
    for analysis, columns in {"Alone": [], "Controlled": [controls]}.items()
    for size in PYTHIA_SIZES
}
size_replicates = pd.concat(size_replicates, axis=1, names=["analysis", "size", "outcome"])
r2_by_size = percentile_interval(size_replicates)
smallest, largest = (size_replicates.xs(size, axis=1, level="size") for size in ["160M", "2.8B"])
size_differences = percentile_interval(smallest - largest)

# %% tags=["hide-input", "data-sizes", "data-fall_with_size"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3))
for ax, outcome in zip(axes, outcomes, strict=True):
    for analysis, colour, label in [
        ("Alone", "neutral", "R², alone"),
        ("Controlled", "model", "Partial R²"),
    ]:
        intervals = r2_by_size.loc[analysis].xs(outcome, level="outcome")
        ax.plot(PYTHIA_SIZES, intervals.estimate, "o-", color=COLOURS[colour], ms=4, label=label)
        ax.vlines(PYTHIA_SIZES, intervals.low, intervals.high, color=COLOURS[colour], linewidth=1)
    ax.set(title=outcome, xlabel="Pythia's size (parameters)", ylim=(0, None))
axes[0].set(ylabel="Variance explained (%)")
axes[1].legend(loc="lower left")
chapter.show_figure(
    fig,
    "Before the controls, the largest Pythia fits both tasks worse than the smallest. These are released values.",
    "Two line charts of variance explained against model size, alone and after the controls.",
    holds=(size_differences.low["Alone"] > 0).all(),
)
show_interval_table(
    size_differences, "outcome", "The smallest model's fit minus the largest's, in points.", 1
)
controlled_differences = size_differences.loc["Controlled"]
chapter.show_text(
    """**In the maze, the largest model still fits worse after the controls, but the gap is less than half
    as wide.** Small models win partly
    because they are closer to frequency and length. That is not the whole reason, at least as we measure
    those. In self-paced reading, no clear gap remains on the word itself.""",
    holds=controlled_differences.low["Self-paced"] < 0 < controlled_differences.low["Maze"]
    and (controlled_differences.estimate < size_differences.estimate["Alone"] / 2).all(),
)

# %% [markdown]
# ## Where surprisal fails
#
# A **garden path** is a sentence whose opening invites the wrong reading. Huang et al. (2024) timed
# self-paced readers on three kinds, each beside a version that removes the trap. Here is one item of each.
# The word in capitals shows the first reading to be wrong. In **NP/S**, a noun phrase that looks like an
# object turns out to open a sentence. In **NP/Z**, the verb turns out to have no object. In a **reduced
# relative**, what looks like the main verb turns out to describe the subject.

# %%
garden_paths = load_garden_paths(sample)
words = score_words(lm, garden_paths.sentence, cache=config.cache)
words = words.join(garden_paths.drop(columns="sentence"), on="text_id")
words["words_after"] = words.groupby("text_id").cumcount() - words.critical_index

# %% tags=["hide-input"]
first_item = words[(words.item == words.item.min()) & (words.words_after <= 1)]
marked_words = first_item.word.mask(first_item.words_after == 0, first_item.word.str.upper())
by_sentence = marked_words.groupby([first_item.construction, first_item.version])
sentence_table = by_sentence.agg(" ".join).unstack() + " …"
show_table(
    sentence_table.rename_axis(columns=None).set_axis(["With the trap", "Without it"], axis=1),
    "From Huang et al. (2024).",
)

# %% [markdown]
# If surprisal is all there is to a garden path, then a bit should cost the same here as anywhere else. We
# take its cost from the self-paced stories, on the word itself and on the next two, and turn the model's extra
# bits into milliseconds.

# %%
rows, surprisals, controls = split_surprisals(stories, "Self-paced", spillover=2)
design = np.column_stack([surprisals, controls, np.ones(len(rows))])
ms_per_bit = np.linalg.lstsq(design, rows["Self-paced"])[0][:3]

region_surprisal = words[words.words_after.between(-2, 2)].pivot_table(
    "surprisal", ["version", "item"], ["words_after", "construction"]
)
extra_bits = region_surprisal.loc["ambiguous"] - region_surprisal.loc["unambiguous"]
costs = {
    offset: sum(slope * extra_bits[offset - lag] for lag, slope in enumerate(ms_per_bit))
    for offset in range(3)
}
costs = pd.concat(costs, axis=1, names=["words_after"])
cost_replicates = bootstrap_pooled_means(costs, pd.Series(1, costs.index), n_resamples, seed)
predicted_effects = percentile_interval(cost_replicates).swaplevel().sort_index()

published_table = load_published_table("garden_paths").rename(columns={"ms": "estimate"})
published_effects = published_table.set_index(
    ["source", "construction", "words_after"]
).sort_index()
effect_ratio = (
    published_effects.estimate["readers"].groupby("construction").sum()
    / predicted_effects.estimate.groupby("construction").sum()
)

# %% tags=["hide-input", "data-garden_paths"]
fig, axes = plt.subplots(1, 3, sharey=True, figsize=(6.4, 3.2))
sources = [
    (published_effects.loc["readers"], "human", "Readers, quoted"),
    (predicted_effects, "model", "Ours, from surprisal"),
    (published_effects.loc["gpt2"], "published", "Theirs, from GPT-2"),
]
for ax, construction in zip(axes, effect_ratio.index, strict=True):
    for offset, (effects, colour, label) in zip([0, -0.06, 0.06], sources, strict=True):
        intervals = effects.loc[construction]
        x = intervals.index + offset
        ax.plot(x, intervals.estimate, "o-", color=COLOURS[colour], ms=4, label=label)
        ax.vlines(x, intervals.low, intervals.high, color=COLOURS[colour], linewidth=1)
    ax.set(title=construction, xticks=range(3))
axes[0].set(ylabel="Extra time with the trap (ms)")
axes[1].set(xlabel="Words after the one in capitals")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
chapter.show_figure(
    fig,
    "Surprisal gets the direction right, and the size wrong. Over the three words, readers lose "
    "about {:.0f}, {:.0f} and {:.0f} times as much time as it predicts, from left to right.".format(
        *effect_ratio
    ),
    "Three line charts of the garden-path effect over three words, for readers and as predicted from surprisal.",
    holds=(predicted_effects.estimate > 0).all()
    and (predicted_effects.low.xs(1, level="words_after") > 0).all()
    and effect_ratio.min() > 4,
)
chapter.show_text(
    """In the stories, each extra bit adds {:.1f} ms on the word itself, {:.1f} ms on the next word and {:.1f} ms on
    the one after. Most of the cost comes late, so the prediction has to count all three.""".format(
        *ms_per_bit
    ),
    holds=0 < ms_per_bit[0] < ms_per_bit[1:].min(),
)

# %% [markdown]
# Our cost of a bit comes from other readers and other texts than theirs. But Huang and colleagues' own
# conversion, in black, falls short in the same way. Either readers are far more surprised than
# the model is, or undoing a wrong reading is work of another kind.
#
# ## Three things to remember
#
# 1. Surprisal is more than frequency. The same word is read more slowly where it is less expected.
# 2. How much more depends on what is measured. A large raw correlation can leave almost nothing, as
#    eye tracking does, while the maze keeps a great deal.
# 3. A conclusion that changes when the previous word is added was not yet a conclusion.
#
# ## Limits
#
# - An R² is about means over readers. It would be far lower for single readings, and a small one does not
#   make an effect unimportant.
# - The controls take all that they share with surprisal. If frequency matters partly *because* common
#   words are expected, a partial R² understates the role of expectation.
# - The intervals cover the choice of sentences and not of readers, except in the experiment with three
#   contexts. Sentences of one story are treated as independent. Our garden-path intervals take the cost of
#   a bit as known.
# - The sections on cloze, shape and model size use each word's own surprisal, so they miss the larger part
#   of the self-paced effect, which comes one and two words later.
# - This is one model, on English. The [next chapter](cantonese_reading.ipynb) turns to Cantonese.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "Surprisal alone explains much of first-pass time, and very little after the controls. Why?",
    1,
    [
        (
            "The eyes do not respond to context.",
            "They do, and more clearly once the word before is counted.",
        ),
        (
            "Surprising words tend to be long and rare, and the eyes respond to that.",
            "The controls predict the same slow words that surprisal does.",
        ),
        ("The model is too small.", "The larger models fit the stories worse."),
    ],
)
show_quiz(
    "Which result cannot be explained by a badly measured frequency?",
    2,
    [
        (
            "The partial R² in the stories.",
            "A control removes frequency only as far as the list measures it.",
        ),
        (
            "The fall with model size.",
            "In the maze it survives our measure of frequency, but a better one might remove it.",
        ),
        (
            "The slope in the experiment with three contexts.",
            "The word is the same, so its frequency is too, however it is measured.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Turn the question round. How much do frequency and length explain in the stories, once surprisal
# is held fixed?
#
# <details><summary>Solution</summary>
#
# ```python
# rows, controls = select_rows_and_controls(stories, "Maze")
# lexical = controls[["zipf_frequency", "length"]]
# other_controls = controls.drop(columns=["zipf_frequency", "length"])
# lexical_r2 = bootstrap_partial_r2(rows, ["Self-paced", "Maze"], lexical, other_controls, rows.surprisal)
# print(percentile_interval(lexical_r2))
# ```
#
# </details>
#
# **2.** Does each further bit cost more than the last? Add the square of surprisal, and see what it gains.
#
# <details><summary>Solution</summary>
#
# A partial R² cannot be negative, so its interval never holds zero. Judge it by its size.
#
# ```python
# quadratic_r2 = bootstrap_partial_r2(rows, ["Self-paced", "Maze"], rows.surprisal**2, controls, rows.surprisal)
# print(percentile_interval(quadratic_r2))
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
model_name = Path(model).name
spillover_replicates = pd.concat({"Spillover": lag1_r2, "Spillover2": lag2_r2}, axis=1)
all_r2 = pd.concat([r2_intervals, percentile_interval(spillover_replicates)])
for (analysis, corpus, outcome), row in all_r2.iterrows():
    finding_name = f"{analysis}_{corpus}_{outcome}".lower().replace(" ", "_").replace("-", "_")
    provenance.report_findings(
        f"{model_name}, {len(corpora[corpus][0]):,} words", {finding_name: row}
    )
provenance.report_findings(
    f"{model_name}, {len(stories):,} words",
    {
        "maze_lead": maze_difference,
        "maze_lead_spillover": differences.loc["With the word before"].iloc[0],
        "maze_lead_spillover2": maze_differences.loc["With two words before"],
        "bits_lead": scale_difference.loc["Self-paced"],
    },
)
provenance.report_findings(
    f"{model_name}, {len(trials):,} readings", {"by_design": within_item_slope}
)
provenance.report_findings(
    f"{model_name}, {ucl.Cloze.count():,} words",
    {"people_lead": cloze_r2.loc["People − the model", "N400"]},
)
provenance.report_findings(
    f"Pythia 160M − 2.8B, {len(stories):,} words",
    {"fall": size_differences.loc["Controlled", "Maze"]},
)
provenance.report_findings(
    f"{model_name}, {garden_paths.item.nunique()} items", {"shortfall": effect_ratio.min()}
)
chapter.finish(
    ladder=r2_intervals,
    spillover=percentile_interval(lag1_r2),
    spillover_two_words=percentile_interval(lag2_r2),
    differences=differences,
    graded_cloze=condition_means,
    cloze=cloze_r2,
    shape=band_effects,
    sizes=r2_by_size,
    fall_with_size=size_differences,
    garden_paths=predicted_effects,
)
