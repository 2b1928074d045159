# %% [markdown]
# # What does a vocabulary of K words cover?
#
# A model's vocabulary has to stop somewhere, but the words in a language never do. Keep many, and
# most rows of the model's embedding table are hardly ever trained. Keep few, and it meets strange
# words all the time. Suppose that you keep the $K$ most frequent. How much do you lose?
#
# There are two answers, because there are two ways to count. A **token** is one occurrence of a
# word, and a **type** is one distinct word: *row row row your boat* has five tokens and three types.
# A word outside the vocabulary is **out of vocabulary**, or OOV, and we can ask what share of the
# tokens is OOV, or what share of the types.
#
# **A small vocabulary covers most of a text's tokens and few of its types, and the last few percent
# of tokens cost many thousands of words.**
#
# **You will learn** why those two rates are so far apart, what Zipf's law does and does not say,
# how to predict coverage on unseen text, and why modern models use subwords. Reading takes about 25
# minutes. The chapter downloads 3 MB of data. Its short passages are model-written.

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
# passage, hkcancor, moby_dick, vietnamese, or your own file or directory.
corpus = "passage"  # @param {type:"string"}
# K, the number of types in the vocabulary.
vocabulary_size = 20  # @param {type:"integer"}
# words, characters, or auto, which counts unspaced scripts by character.
unit = "auto"  # @param {type:"string"}
# The encoding of your own files.
encoding = "utf-8"  # @param {type:"string"}
seed = 0  # @param {type:"integer"}
output_dir = "results"  # @param {type:"string"}
# Has no effect: this chapter stores and caches no result.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter
from improbable_book.parameters import make_choice_rule, make_integer_rule

chapter = Chapter(
    "zipf_coverage",
    globals(),
    vocabulary_size=make_integer_rule(1, 10**9),
    unit=make_choice_rule("auto", "words", "characters"),
)

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import re
import unicodedata
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pycantonese
import wordfreq
from scipy.optimize import minimize
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from helpers.text import normalise_text
from improbable_book import provenance
from improbable_book.datasets import (
    CORPUS_NAMES,
    load_cantonese_recordings,
    load_corpus,
    load_sample_text,
    load_vietnamese_words,
)
from improbable_book.display import (
    COLOURS,
    format_estimate,
    show_coverage_explorer,
    show_quiz,
    show_table,
)
from improbable_book.stats import (
    compute_coverage,
    count_tokens,
    find_vocabulary_size,
    half_sample_interval,
    infer_token_unit,
    tokenise_text,
)

if sample:
    corpus = "passage"
chapter.set_input_file(None if corpus in CORPUS_NAMES else corpus)

# %% [markdown]
# ## Try it
#
# Drag $K$ and watch the two OOV rates. Then edit the text, choose another language, or paste in a
# whole novel. Nothing that you type leaves your browser. Cantonese has no spaces, so to count its
# words we split the sample with PyCantonese.

# %% tags=["remove-input"]
show_coverage_explorer(
    {
        language.title(): load_sample_text(language)
        for language in ["english", "vietnamese", "cantonese"]
    },
    vocabulary_size,
    segmented={"Cantonese": " ".join(pycantonese.segment(load_sample_text("cantonese")))},
)

# %% [markdown]
# ## The same count in Python
#
# *Don't* may be typed with a straight apostrophe or a curly one, and *é* as one character or two.
# `normalise_text` gives each of them one form. We then put the text in lower case, split it at whitespace
# and at dashes, and strip punctuation from each end of each word.


# %%
def split_words(text):
    text = re.sub("[–—]|--+", " ", normalise_text(text).lower())
    punctuation = "".join(char for char in set(text) if unicodedata.category(char).startswith("P"))
    return [word for token in text.split() if (word := token.strip(punctuation))]


passage = load_sample_text("english")
assert Counter(split_words(passage)) == count_tokens(passage).to_dict()

# %% [markdown]
# The helper `count_tokens` gives the same counts in order of rank, and reads a corpus piece by piece, so
# that it needs memory only for the types. A vocabulary is the top of that list.

# %%
if unit == "auto":
    unit = infer_token_unit(load_corpus(corpus, encoding))
counts = count_tokens(load_corpus(corpus, encoding), unit)
K = min(vocabulary_size, len(counts))

oov_counts = counts.iloc[K:]
token_oov = oov_counts.sum() / counts.sum()
type_oov = len(oov_counts) / len(counts)

coverage = compute_coverage(counts, K)
assert (token_oov, type_oov) == (coverage["token_oov"], coverage["type_oov"])

# %% tags=["hide-input", "data-coverage"]
chapter.show_text(f"""The corpus has {coverage["tokens"]:,} tokens of {coverage["types"]:,} types.
    The top type alone makes up {counts.iloc[0] / counts.sum():.1%} of the tokens, while
    {coverage["hapaxes"]:,} types are **hapaxes**, which occur just once. That is
    {coverage["hapaxes"] / coverage["types"]:.0%} of the types. Keeping $K = {K}$ types covers
    {1 - token_oov:.1%} of the tokens. So the OOV rate is **{token_oov:.1%} by token** and
    **{type_oov:.1%} by type**, which is {100 * (type_oov - token_oov):.0f} points more. It takes
    {coverage["size_for_half"]:,} types to cover half of the tokens.""")

ranks = np.unique(np.geomspace(1, len(counts), 2000).round().astype(int))
token_oov_curve = 100 * (1 - counts.cumsum() / counts.sum()).to_numpy()
fig, (left, right) = plt.subplots(1, 2)
left.plot(ranks, 100 * (1 - ranks / len(counts)), "--", color=COLOURS["neutral"])
left.plot(ranks, token_oov_curve[ranks - 1], color=COLOURS["frequency"])
left.legend(["By type", "By token"])
left.axvline(K, color="black", linewidth=0.8)
left.set(xlabel="Vocabulary size K (types)", ylabel="OOV rate (%)")
right.loglog(ranks, counts.iloc[ranks - 1], ".", color=COLOURS["frequency"], label="Observed")
zipf_ranks = ranks[ranks <= counts.iloc[0]]  # where the predicted count is at least 1
right.plot(zipf_ranks, counts.iloc[0] / zipf_ranks, "--", color="black", label="Top count / rank")
right.axvspan(K, len(counts), color=COLOURS["neutral"], alpha=0.15, label="Dropped")
right.set(xlabel="Rank", ylabel="Count (tokens)")
right.legend()
chapter.show_figure(
    fig,
    f"Left: OOV by token is never above OOV by type; the upright line is K = {K}. Right: a few "
    "types are frequent, and the rest form a long, thin tail.",
    "Two OOV curves against vocabulary size, and a log-log plot of count against rank.",
    holds=token_oov <= type_oov + 1e-12,
)

# %% [markdown]
# **Zipf's law** says that the word of rank $r$ occurs about $f_1 / r$ times, where $f_1$ is the top
# count. On logarithmic axes that is a straight line of slope −1, and any other power of the rank
# is a straight line too. A short text follows the line only loosely. What it does show is the
# shape, and the shape is why each word added to the vocabulary buys no more than the one before.
#
# ### Why OOV by type is never the smaller
#
# Let the text have $N$ tokens of $V$ types, and drop the $D = V - K$ rarest types, which hold $M$
# tokens. No dropped type is more frequent than any kept one, so the dropped types' mean count is at
# most the mean count of all:
#
# $$ \frac{M}{D} \le \frac{N}{V} \quad\Longrightarrow\quad \frac{M}{N} \le \frac{D}{V} $$
#
# The left side is OOV by token, and the right is OOV by type. When some types are kept and some
# dropped, they are equal only if all types are equally frequent. The proof needs no Zipf's law: the
# law only makes the gap wide. It does need the vocabulary to be chosen on the text that is counted.
#
# So when someone says that a vocabulary covers 95%, ask: of tokens, or of types?
#
# ## At real scale
#
# A passage has hundreds of tokens, and a training corpus has billions. The `wordfreq` package
# lists word frequencies from large mixtures of books, subtitles, news and the web.

# %%
language_codes = {"English": "en", "French": "fr", "German": "de", "Russian": "ru", "Finnish": "fi"}
language_codes |= {"Arabic": "ar", "Chinese": "zh", "Korean": "ko", "Vietnamese": "vi"}


def load_frequencies(language_code):
    """Return each listed word's relative frequency, in order of rank."""
    bins = wordfreq.get_frequency_list(language_code)  # bin i has frequency 10 ** (-i / 100)
    return np.repeat(10 ** (-np.arange(len(bins)) / 100), [len(words) for words in bins])


frequencies = {language: load_frequencies(code) for language, code in language_codes.items()}
vocabulary_sizes = pd.DataFrame(
    {
        f"K for {target:.0%}": {
            language: find_vocabulary_size(values, target, total=1)
            for language, values in frequencies.items()
        }
        for target in [0.5, 0.9, 0.95]
    },
    dtype="Int64",
)
vocabulary_sizes["K for 99% of the list"] = [
    find_vocabulary_size(values, 0.99) for values in frequencies.values()
]
vocabulary_sizes["Words listed"] = [len(values) for values in frequencies.values()]

# %% tags=["hide-input", "data-languages"]
show_table(vocabulary_sizes, "Vocabulary needed to cover a share of all tokens.", 1)

fig, ax = plt.subplots()
line_styles = {"Vietnamese": ":", "English": "-", "Russian": "--", "Finnish": "-."}
for language, line_style in line_styles.items():
    ranks = np.geomspace(1, len(frequencies[language]), 300).astype(int)
    coverage_curve = 100 * frequencies[language].cumsum()[ranks - 1]
    ax.semilogx(ranks, coverage_curve, line_style, color=COLOURS["frequency"], label=language)
ax.axhline(95, color=COLOURS["neutral"], linewidth=0.8)
ax.set(xlabel="Vocabulary size K (types)", ylabel="Token coverage (%)")
ax.legend()
size_for_95 = vocabulary_sizes["K for 95%"]
chapter.show_figure(
    fig,
    f"To cover 95% of tokens (the grey line), English needs {size_for_95['English']:,} words and "
    f"Finnish, whose words take many endings, {size_for_95['Finnish']:,}, if 1% of tokens are "
    "unlisted.",
    "Coverage curves of four languages against vocabulary size on a logarithmic axis.",
)

# %% [markdown]
# Read this table with care. The lists are **truncated**: they stop at a frequency of about one in a
# hundred million, or one in a million for Korean and Vietnamese. How much lies beyond the end was not
# measured. wordfreq *assumes* that 1% of tokens are unlisted, and scales each list to match. So we
# cannot learn from it what 99% coverage takes, and even the $K$ for 95% leans on that guess:

# %%
sensitivity = pd.DataFrame(
    {
        f"{unlisted_mass:.0%} unlisted": {
            language: find_vocabulary_size(values * (1 - unlisted_mass) / 0.99, 0.95, total=1)
            for language, values in frequencies.items()
        }
        for unlisted_mass in [0, 0.01, 0.02]
    },
    dtype="Int64",
)
show_table(sensitivity.loc[["English", "Finnish"]], "K for 95% of tokens, under three guesses.")

# %% [markdown]
# The lists cannot give OOV by type at all. Their frequencies are rounded and blended from several
# sources. And a "word" differs by language: the Vietnamese list counts syllables, and the Korean one
# parts of words.
#
# ### What lives in the tail

# %%
english_words = [word for words in wordfreq.get_frequency_list("en") for word in words]
start_ranks = np.array([1, 100, 1_000, 10_000, 100_000, 300_000])
rank_ranges = pd.DataFrame(
    {
        "From rank": start_ranks,
        "Share of tokens (%)": 100 * np.add.reduceat(frequencies["English"], start_ranks - 1),
        "Some words from there": [
            ", ".join(english_words[rank - 1 :: 1 + rank // 250][:7]) for rank in start_ranks
        ],
    }
)
show_table(rank_ranges, "English words from ever further down the list.", 1, index=False)

# %% [markdown]
# The head is grammar. The tail has its share of misspellings, but it is also where the names and
# the technical terms are: the words that say what a text is *about*. To cut the tail is to cut what
# tells one text from another.
#
# ## The unit matters
#
# Whitespace is a poor guide to words in many languages. Cantonese is written with no spaces, and
# Vietnamese with a space after every syllable. HKCanCor, a corpus of Cantonese conversation (Luke
# and Wong 2015), has been split into words by its makers, and so has a Vietnamese treebank (Nguyen
# et al. 2009). So we can count each text both ways.

# %%
cantonese_text = "".join(load_corpus("hkcancor"))
counts_by_unit = {
    "Cantonese characters": count_tokens(cantonese_text, "characters"),
    "Cantonese words": count_tokens(cantonese_text, "words"),
}
if corpus in CORPUS_NAMES and not sample:  # a run on your own files downloads nothing
    segmented_text = " ".join(word.replace(" ", "_") for word in load_vietnamese_words())
    counts_by_unit["Vietnamese syllables"] = count_tokens(load_corpus("vietnamese"))
    counts_by_unit["Vietnamese words"] = count_tokens(segmented_text)


def summarise_counts(counts):
    return {
        "Tokens": counts.sum(),
        "Types": len(counts),
        "Hapaxes": (counts == 1).sum(),
        "K for 95%": find_vocabulary_size(counts, 0.95),
    }


unit_table = pd.DataFrame(map(summarise_counts, counts_by_unit.values()), list(counts_by_unit))
character_row, word_row = unit_table.iloc[0], unit_table.iloc[1]
vocabulary_ratio = word_row["K for 95%"] / character_row["K for 95%"]

# %% tags=["hide-input", "data-units"]
show_table(unit_table, "The same text, counted in two units.")
chapter.show_text(f"""For 95% coverage, words need a vocabulary {vocabulary_ratio:.1f} times as
    large as characters do. Characters make the text {character_row.Tokens / word_row.Tokens:.1f}
    times as long. We will meet that trade again.""")
if len(unit_table) > 2:
    syllable_count, word_count = unit_table["K for 95%"].iloc[2:]
    chapter.show_text(
        f"""Splitting Vietnamese at its spaces counts syllables, and {syllable_count:,} of those
        cover 95%. Its words need {word_count:,}, so a count by spaces makes the vocabulary look
        smaller than it is.""",
        holds=word_count > syllable_count,
    )

# %% [markdown]
# ## Coverage on text that we have not seen
#
# So far we chose the vocabulary on the very text that we measured. Keep every type, and coverage is
# 100%. But a model is used on *new* text. From here on we need a corpus of some size, in order.

# %%
large_corpus, large_unit = (corpus, unit) if counts.sum() >= 20_000 else ("hkcancor", "words")
tokens = tokenise_text(
    load_corpus(large_corpus, encoding), large_unit, limit=20_000 if sample else 1_000_000
)
token_ids = pd.factorize(pd.Series(tokens))[0]  # types are numbered in order of first occurrence
print(f"{len(token_ids):,} {large_unit} of {Path(large_corpus).name}")

# %% [markdown]
# How often will the next token be of a type never seen before? Good and Turing's answer is
# remarkably simple: about as often as the tokens seen so far were hapaxes. If a hapax had been held
# out, it would have been new. The estimate assumes that tokens are drawn independently, so we test
# it in three orders: with the tokens shuffled, with whole parts of the corpus shuffled, and as the
# corpus comes. HKCanCor's parts are its recordings. Those of another corpus are 50 equal stretches.


# %%
def compute_unseen_rates(token_ids, train_size):
    """Estimate the OOV rate from the first `train_size` tokens; measure it on the last fifth."""
    train_counts = np.bincount(token_ids[:train_size], minlength=token_ids.max() + 1)
    test_ids = token_ids[-len(token_ids) // 5 :]
    return {
        "Good-Turing": (train_counts == 1).sum() / train_size,
        "Held out": (train_counts[test_ids] == 0).mean(),
    }


rng = np.random.default_rng(seed)
train_sizes = np.geomspace(1000, len(token_ids) * 4 // 5, 12).astype(int)
parts = np.array_split(token_ids, 50)
if large_corpus == "hkcancor":
    part_lengths = [len(tokenise_text(text, large_unit)) for text in load_cantonese_recordings()]
    parts = np.split(token_ids, np.cumsum(part_lengths))


def compute_unseen_curve(token_ids):
    rates = [compute_unseen_rates(token_ids, size) for size in train_sizes]
    return 100 * pd.DataFrame(rates, index=train_sizes)


def shuffle_parts(parts):
    return np.concatenate([parts[index] for index in rng.permutation(len(parts))])


unseen_curves = {
    "Shuffled": compute_unseen_curve(rng.permutation(token_ids)),
    "Parts shuffled": sum(compute_unseen_curve(shuffle_parts(parts)) for _ in range(20)) / 20,
    "In order": compute_unseen_curve(token_ids),
}
shuffled_rates, part_rates, ordered_rates = (curve.iloc[-1] for curve in unseen_curves.values())
good_turing_gap = part_rates["Held out"] - part_rates["Good-Turing"]

# %% tags=["hide-input", "data-held_out"]
fig, axes = plt.subplots(1, 3, sharey=True)
for ax, (order, curve) in zip(axes, unseen_curves.items(), strict=True):
    ax.semilogx(curve["Held out"], "o-", color=COLOURS["frequency"], ms=4, label="Held-out text")
    ax.plot(curve["Good-Turing"], "--", color="black", label="Good-Turing")
    ax.set(title=order, xlabel="Tokens seen")
axes[0].set(ylabel="Tokens of unseen types (%)")
axes[0].set_ylim(0, 1.05 * max(curve.max(axis=None) for curve in unseen_curves.values()))
axes[0].legend()
chapter.show_figure(
    fig,
    f"After {train_sizes[-1]:,} shuffled tokens the estimate is "
    f"{shuffled_rates['Good-Turing']:.1f}% and the truth {shuffled_rates['Held out']:.1f}%. "
    "With whole parts shuffled, on average over 20 orders, they are "
    f"{part_rates['Good-Turing']:.1f}% and {part_rates['Held out']:.1f}%, a gap of "
    f"{good_turing_gap:.1f} points. In the corpus's own order they are "
    f"{ordered_rates['Good-Turing']:.1f}% and {ordered_rates['Held out']:.1f}%.",
    "Three line charts of the held-out OOV rate and its Good-Turing estimate against tokens seen.",
)
chapter.check_claim("Good-Turing is too hopeful on whole new parts.", good_turing_gap > 0)

# %% [markdown]
# Real text is **bursty**: a new topic brings new words, and each of them several times. Where that
# happens, Good-Turing is too hopeful, as the middle panel shows. The last panel shows more than
# burstiness. HKCanCor's last fifth is all radio, and most of the rest is private talk, so there the test
# text is of another genre.
#
# ### Heaps' law
#
# If new types keep coming, the vocabulary never stops growing. **Heaps' law** says that $N$ tokens
# hold about $c N^\beta$ types, with $\beta$ below 1.

# %%
prefix_lengths = np.geomspace(1000, len(token_ids), 40).astype(int)
type_counts = np.maximum.accumulate(token_ids)[prefix_lengths - 1] + 1
beta, log_c = np.polyfit(np.log(prefix_lengths), np.log(type_counts), 1)

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6.4, 3))
ax.loglog(prefix_lengths, type_counts, "o", ms=4, color=COLOURS["frequency"], label="Observed")
heaps_curve = np.exp(log_c) * prefix_lengths**beta
ax.plot(prefix_lengths, heaps_curve, "--", color="black", label=f"Fit, β = {beta:.2f}")
ax.set(xlabel="Tokens read", ylabel="Types found")
ax.legend()
chapter.show_figure(
    fig,
    f"By the fit, twice the text has {2**beta:.2f} times as many types. The points are not "
    "independent, since each includes the text before it, so the slope is a description only.",
    "Log-log plot of types found against tokens read, with a fitted straight line.",
)

# %% [markdown]
# ## What is the exponent?
#
# The usual way to find Zipf's exponent is to fit a line to the log-log plot by least squares. That
# gives every *type* one vote, so the thousands of rare types decide it. Maximum likelihood gives
# every *token* one vote. With it we can also fit Mandelbrot's version of the law, whose shift $q$
# flattens the head:
#
# $$ P(r) \propto (r + q)^{-s} $$


# %%
def compute_mandelbrot_pmf(ranks, s, q):
    weights = (ranks + q) ** -s
    return weights / weights.sum()


def fit_exponents(token_ids):
    counts = np.sort(np.unique(token_ids, return_counts=True)[1])[::-1]
    ranks = np.arange(1, len(counts) + 1)

    def compute_loss(parameters):  # the mean negative log-likelihood of a token
        return -(counts * np.log(compute_mandelbrot_pmf(ranks, *parameters))).sum() / counts.sum()

    s, q = minimize(compute_loss, [1, 1], bounds=[(0.1, 8), (0, 1000)], tol=1e-12).x
    return {"Least-squares slope": -np.polyfit(np.log(ranks), np.log(counts), 1)[0], "s": s, "q": q}


blocks = np.array_split(token_ids, 40)  # resampled whole, because nearby tokens are not independent
fits = half_sample_interval(
    lambda indices: fit_exponents(np.concatenate([blocks[i] for i in indices])), 40, 40, seed
)

# %% tags=["hide-input", "data-fits"]
observed_counts = np.sort(np.bincount(token_ids))[::-1]
ranks = np.arange(1, len(observed_counts) + 1)
coefficients = np.polyfit(np.log(ranks), np.log(observed_counts), 1)
least_squares_counts = np.exp(np.polyval(coefficients, np.log(ranks)))
mandelbrot_counts = len(token_ids) * compute_mandelbrot_pmf(ranks, *fits.estimate[["s", "q"]])

indices = np.unique(np.geomspace(1, len(ranks), 600).astype(int)) - 1
fig, ax = plt.subplots()
ax.loglog(ranks[indices], observed_counts[indices], ".", color=COLOURS["frequency"])
ax.plot(ranks[indices], least_squares_counts[indices], "--", color="black")
ax.plot(ranks[indices], mandelbrot_counts[indices], color=COLOURS["published"])
ax.set(xlabel="Rank", ylabel="Count (tokens)")
ax.legend(["Observed", "Least squares", "Zipf-Mandelbrot, maximum likelihood"])
chapter.show_figure(
    fig,
    f"The top type occurs {observed_counts[0]:,} times. Least squares predicts "
    f"{least_squares_counts[0]:,.0f}, and the Zipf-Mandelbrot fit {mandelbrot_counts[0]:,.0f}.",
    "Log-log plot of count against rank, with a straight least-squares line and a curved fit.",
)
chapter.show_text(f"""The least-squares slope is {format_estimate(fits.iloc[0], 2)}. The
    maximum-likelihood exponent is {format_estimate(fits.loc["s"], 2)}, with a shift of
    {format_estimate(fits.loc["q"], 1)}. The brackets are 95% intervals, from random halves of the
    corpus. An exponent means little without its method.""")

# %% [markdown]
# ## Subwords: a way out
#
# With whole words, we must choose between a huge vocabulary and many OOV tokens. **Byte-pair
# encoding** (BPE) changes the unit. It starts from the 256 bytes, which can spell anything, and
# merges the most frequent neighbouring pair again and again. The number of merges plays the part of
# $K$. Frequent words end up as one piece, and the tail is spelt in several. We train on four fifths
# of the corpus, with its parts shuffled, and test on the rest.

# %%
token_parts = np.split(np.array(tokens, dtype=object), np.cumsum([len(part) for part in parts]))
train_tokens, test_tokens = map(list, np.split(shuffle_parts(token_parts), [len(tokens) * 4 // 5]))
test_counts = Counter(test_tokens)


def evaluate_bpe(max_size):
    """Train BPE with up to `max_size` entries. Return its size and its pieces per test token."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=max_size,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(train_tokens, trainer)
    piece_count = sum(len(tokenizer.encode(word)) * count for word, count in test_counts.items())
    return {"size": tokenizer.get_vocab_size(), "pieces_per_word": piece_count / len(test_tokens)}


subwords = pd.DataFrame([evaluate_bpe(256 * 2**power) for power in range(7)])
subwords = subwords.drop_duplicates()  # training stops when every word is one piece
train_counts = pd.Series(train_tokens).value_counts().sort_index()
ranked_words = train_counts.sort_values(ascending=False, kind="stable").index
subwords["word_oov"] = [
    1 - sum(test_counts[word] for word in ranked_words[:size]) / len(test_tokens)
    for size in subwords["size"]
]
largest_bpe = subwords.iloc[-1]

# %% tags=["hide-input", "data-subwords"]
fig, (left, right) = plt.subplots(1, 2, sharex=True)
word_style = {"color": COLOURS["frequency"], "label": f"Whole {large_unit}", "ms": 4}
bpe_style = {"color": COLOURS["model"], "label": "BPE", "ms": 4}
left.semilogx(subwords["size"], 100 * subwords.word_oov, "o-", **word_style)
left.plot(subwords["size"], np.zeros(len(subwords)), "s-", **bpe_style)
right.plot(subwords["size"], np.ones(len(subwords)), "o-", **word_style)
right.plot(subwords["size"], subwords.pieces_per_word, "s-", **bpe_style)
left.set(xlabel="Vocabulary size", ylabel="Held-out OOV by token (%)")
right.set(xlabel="Vocabulary size", ylabel=f"Pieces per {large_unit[:-1]}")
left.legend()
chapter.show_figure(
    fig,
    f"BPE has no OOV, by construction, and pays in length. With {largest_bpe['size']:,.0f} entries "
    f"it makes held-out text {largest_bpe.pieces_per_word - 1:.0%} longer, where whole "
    f"{large_unit} leave {largest_bpe.word_oov:.1%} of the tokens unknown.",
    "Two line charts against vocabulary size: held-out OOV rate, and pieces per word.",
)

# %% [markdown]
# The tail has not gone away. A rare word is now a run of pieces that the model has seldom seen
# together, and the rest of this book is about what that does to its probabilities.
#
# ## Three things to remember
#
# 1. OOV by token and OOV by type measure the same cut. The second is never the smaller, because the
#    words that we drop are the rare ones.
# 2. New words never stop coming. The share of hapaxes predicts how fast, and a new topic brings
#    more still.
# 3. Smaller units, such as subwords, end the OOV problem, and pay for it with longer texts.
#
# ## Limits
#
# - Every number depends on the unit, and on the rule for splitting. Ours knows nothing of compounds
#   or endings.
# - Ranks are estimated from the same counts that are fitted, which biases both fits, most of all in
#   the tail. Both also change with the size of the corpus, which their intervals do not show.
#
# ## Check yourself

# %% tags=["remove-input"]
passage_coverage = compute_coverage(count_tokens(passage), 20)
show_quiz(
    f"In the English passage at K = 20, OOV is {passage_coverage['token_oov']:.0%} by token but "
    f"{passage_coverage['type_oov']:.0%} by type. Why so far apart?",
    1,
    [
        (
            "The passage is too short to measure them well.",
            "Both are exact, and they differ in a novel too.",
        ),
        (
            "The dropped types are the rarest, so each takes few tokens with it.",
            "Every type counts once in one rate, and as often as it occurs in the other.",
        ),
        ("Punctuation counts in one rate and not in the other.", "Both use the same tokens."),
    ],
)
show_quiz(
    "You raise K from 20 to 40. Can token coverage fall?",
    2,
    [
        ("Yes, if the added words are rare.", "A rare word adds little, but it adds something."),
        ("Yes, if the text breaks Zipf's law.", "No law is needed: no count is negative."),
        ("No.", "The top 40 include the top 20. The curve flattens, but it never turns down."),
    ],
)
show_quiz(
    "On the log-log plot, the points lie near a straight, falling line. What does that mean?",
    0,
    [
        (
            "Count falls as a power of rank.",
            "Doubling the rank always divides the count by the same factor: by 2, if the slope is −1.",
        ),
        ("Count falls by the same amount at each rank.", "That is a straight line on linear axes."),
        (
            "Count falls exponentially with rank.",
            "That is straight when only the count is on a log axis.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Write a text for which the two OOV rates are equal at $K = 2$, and not zero.
#
# <details><summary>Solution</summary>
#
# By the proof, every type must be equally frequent.
#
# ```python
# uniform = compute_coverage(count_tokens("a b c d a b c d"), 2)
# assert uniform["token_oov"] == uniform["type_oov"] == 0.5
# ```
#
# </details>
#
# **2.** Can OOV by type be the *smaller* rate on held-out text?
#
# <details><summary>Solution</summary>
#
# Yes. The proof needs the dropped types to be the rarest, and in a new text an unknown name can be
# the most frequent word of all.
#
# ```python
# vocabulary = count_tokens("the old man").index
# test_counts = count_tokens("ahab ahab ahab the old man")
# oov_counts = test_counts[~test_counts.index.isin(vocabulary)]
# assert len(oov_counts) / len(test_counts) < oov_counts.sum() / test_counts.sum()
# ```
#
# </details>
#
# **3.** A monkey types letters and spaces at random. Does its text have a long tail too?
#
# <details><summary>Solution</summary>
#
# It does: short words are few and frequent, and long ones are many and rare. So a roughly straight
# log-log plot is, alone, no evidence of anything deep about language.
#
# ```python
# random_text = "".join(np.random.default_rng(seed).choice(list("abcd "), 100_000))
# print(compute_coverage(count_tokens(random_text), 100))
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
corpus_name = Path(corpus).name
provenance.record_source("computed", f"counts of {unit} in {corpus_name}", "now")
provenance.record_source(
    "computed", "coverage across languages", "now, from wordfreq's lists (Speer)"
)
provenance.record_source("computed", "counts in HKCanCor", "now, from the copy in PyCantonese")
max_size = min(len(counts), 1000)
oov_rates = pd.DataFrame([compute_coverage(counts, size) for size in range(1, max_size + 1)])
provenance.report_findings(
    f"{corpus_name}, {coverage['tokens']:,} tokens",
    {
        "oov_gap": 100 * (type_oov - token_oov),
        "type_below_token": (oov_rates.type_oov < oov_rates.token_oov - 1e-12).sum(),
        "hapaxes": 100 * coverage["hapaxes"] / coverage["types"],
        "steps_that_grow": (np.diff(oov_rates.token_oov, 2) < -1e-12).sum(),
    },
)
for finding, language in {"k_for_95": "English", "k_for_95_finnish": "Finnish"}.items():
    size_range = sensitivity.loc[language].set_axis(["low", "estimate", "high"])
    provenance.report_findings(
        f"wordfreq's {language} list; the range is for 0 to 2% unlisted", {finding: size_range}
    )
provenance.report_findings(
    f"{Path(large_corpus).name}, {len(token_ids):,} {large_unit}",
    {
        "slope": fits.iloc[0],
        "exponent": fits.loc["s"],
        "heaps": beta,
        "good_turing_gap": good_turing_gap,
        "bpe_length": 100 * (largest_bpe.pieces_per_word - 1),
    },
)
provenance.report_findings("HKCanCor, words against characters", {"unit": vocabulary_ratio})
chapter.finish(
    coverage=pd.DataFrame([{"unit": unit, "vocabulary_size": K} | coverage]),
    languages=vocabulary_sizes.rename_axis("language"),
    units=unit_table.rename_axis("unit"),
    held_out=pd.concat(unseen_curves, names=["order", "tokens_seen"]),
    fits=fits.rename_axis("parameter"),
    subwords=subwords,
)
