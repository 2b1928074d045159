# %% [markdown]
# # From tokens to a word's surprisal
#
# You read *He ate his soup with a* and expect *spoon*. If the next word is *screwdriver*,
# you slow down. **Surprisal** puts a number on that: minus the logarithm of a word's probability,
# given the words before it.
#
# $$ s(w_i) = -\log_2 P(w_i \mid w_1 \ldots w_{i-1}) $$
#
# One bit more means half as probable. But a language model gives probabilities to *tokens*, which
# are not words. How do we get from one to the other, and which choices on the way change the
# answer?
#
# **A word's surprisal is the sum over its tokens, with a correction for where the word ends.**
#
# **You will learn** to compute a word's surprisal by hand, to score sentences with
# `score_words`, and to judge three choices that papers often leave unstated. Reading takes about
# 15 minutes. The chapter downloads a model and no data; its example sentences are model-written.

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
revision = ""  # @param {type:"string"}
device = "auto"  # @param {type:"string"}
output_dir = "results"  # @param {type:"string"}
# True ignores the cache.
recompute = False  # @param {type:"boolean"}
# True runs in seconds and gives no result.
sample = False  # @param {type:"boolean"}

# %% tags=["remove-input"]
from improbable_book.display import Chapter

chapter = Chapter("word_surprisal", globals())
config = chapter.config

# %% mystnb={"code_prompt_show": "Show the imports"} tags=["hide-input"]
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from helpers import load_model, score_words
from improbable_book.datasets import load_sample_text
from improbable_book.display import COLOURS, show_coloured_words, show_quiz, show_table

PYTHIA = "EleutherAI/pythia-70m"
if sample:
    model, revision = PYTHIA, None

# %% [markdown]
# ## The next token
#
# A causal model reads a list of tokens and gives a distribution over the next one. We put one
# *start token* in front, so that the first word has a context too. We chose a sentence in which
# GPT-2 expects what you do.

# %%
lm = load_model(model, revision, device)
start_ids = [] if lm.vocabulary.start_id is None else [lm.vocabulary.start_id]


def encode_text(text):
    return start_ids + lm.tokenizer.encode(text, add_special_tokens=False)


@torch.no_grad()
def predict_next_token(token_ids):
    logits = lm.model(torch.tensor([token_ids], device=lm.device)).logits
    return logits[0, -1].cpu().double().softmax(0)


context = "He ate his soup with a"
top_tokens = predict_next_token(encode_text(context)).topk(10)

# %% tags=["hide-input"]
labels = [lm.tokenizer.decode(token_id).replace(" ", "·") for token_id in top_tokens.indices]
fig, ax = plt.subplots()
ax.barh(range(10), top_tokens.values, tick_label=labels, color=COLOURS["model"])
ax.invert_yaxis()
ax.set(xlabel="Probability", ylabel="Next token (· is a space)", title=f"{context} …")
chapter.show_figure(
    fig,
    f"The ten likeliest tokens hold {top_tokens.values.sum():.0%} of the probability. "
    f"The other {lm.vocabulary.size - 10:,} share the rest.",
    f"Bar chart of the ten most probable next tokens, led by {labels[0]}.",
)

# %% [markdown]
# ## A word is one token or several
#
# A common word has a token of its own, and a rare one is spelt in pieces. By the chain rule the
# probabilities of the pieces multiply, so their surprisals add.


# %%
def compute_token_surprisals(context, word):
    ids, context_length = encode_text(f"{context} {word}"), len(encode_text(context))
    return [
        (lm.tokenizer.decode(ids[i]), -math.log2(predict_next_token(ids[:i])[ids[i]]))
        for i in range(context_length, len(ids))
    ]


def sum_token_surprisals(context, word):
    return sum(bits for _, bits in compute_token_surprisals(context, word))


for word in ["spoon", "screwdriver"]:
    terms = [f"{token!r} {bits:.2f}" for token, bits in compute_token_surprisals(context, word)]
    print(f"{word}: {sum_token_surprisals(context, word):.2f} bits, from {' + '.join(terms)}")

# %% [markdown]
# ## Where does a word end?
#
# That sum is not quite the word's surprisal. In the vocabularies of GPT-2, Pythia and Llama, the
# space belongs to the token that *follows* it. So the token `·spoon` does not say that the word is
# *spoon*: it could go on as *spoonful*. We only know that the word has ended when the next token
# starts with a space.
#
# Let $B$ be the surprisal of "a token that starts with a space, or the end of the text". The sum
# includes the $B$ that ended the previous word, and lacks the $B$ that ends this one. The
# **boundary correction** (Pimentel and Meister 2024; Oh and Schuler 2024) moves each to its owner:
#
# $$ s(w) = \sum_{t \in w} s(t) \; - \; B_{\text{before}} \; + \; B_{\text{after}} $$


# %%
def compute_boundary_surprisal(text):
    if not lm.vocabulary.space_initial_mask.any():
        return 0  # this vocabulary has no space-initial tokens
    is_boundary_token = lm.vocabulary.space_initial_mask.copy()
    is_boundary_token[lm.vocabulary.end_ids] = True
    return -math.log2(predict_next_token(encode_text(text))[is_boundary_token].sum())


def compute_word_surprisal(context, word):
    boundary_before = compute_boundary_surprisal(context)
    boundary_after = compute_boundary_surprisal(f"{context} {word}")
    return sum_token_surprisals(context, word) - boundary_before + boundary_after


print(f"spoon: {compute_word_surprisal(context, 'spoon'):.2f} bits")

# %% [markdown]
# That is all there is to it. `score_words` computes the same number, for every word of many texts
# in one pass.

# %%
for word in ["spoon", "screwdriver"]:
    scores = score_words(lm, [f"{context} {word}"], cache=config.cache)
    expected = compute_word_surprisal(context, word)
    assert math.isclose(scores.surprisal.iloc[-1], expected, abs_tol=0.02)

sentences = [f"{context} {word} and went back to work." for word in ["spoon", "screwdriver"]]
scores = score_words(lm, sentences, cache=config.cache)
show_coloured_words(scores, "Surprisal in bits. Darker words are less expected.")

# %% [markdown]
# The same pass gives **entropy**, the model's uncertainty about the next *token*, before and after
# each word. Their difference is the **entropy reduction**, which is negative when a word leaves
# the model less sure of what comes next.

# %%
measures = ["surprisal", "entropy_before", "entropy_after", "entropy_reduction"]
scores = score_words(lm, sentences[:1], measures, cache=config.cache)
display_table = scores[["word", "n_tokens", *measures]].rename(columns={"n_tokens": "tokens"})
display_table.columns = display_table.columns.str.replace("_", " ").str.capitalize()
show_table(display_table, "All four measures, in bits.", index=False)

# %% [markdown]
# ## Garden paths
#
# In *While the man hunted the deer ran into the woods*, readers take *the deer* as the thing
# hunted, and stumble at *ran*. A comma after *hunted* removes the trap. If the model is led down
# the same path, the verb should be more surprising without the comma.

# %%
items = [
    ("While the man hunted", "the deer", "ran into the woods."),
    ("As the woman painted", "the fence", "fell over in the wind."),
    ("When the children ate", "the soup", "went cold on the stove."),
    ("After the pilot landed", "the plane", "rolled off the runway."),
    ("Because the crowd left", "the hall", "seemed much larger."),
    ("While the nurse washed", "the baby", "slept in the next room."),
    ("As the student read", "the book", "slid off the desk."),
    ("Before the guests visited", "the house", "looked rather untidy."),
]
ambiguous_texts = [f"{clause} {noun} {predicate}" for clause, noun, predicate in items]
control_texts = [f"{clause}, {noun} {predicate}" for clause, noun, predicate in items]
ambiguous = score_words(lm, ambiguous_texts, cache=config.cache)
control = score_words(lm, control_texts, cache=config.cache)
ambiguous["position"] = ambiguous.groupby("text_id").cumcount() - 6  # the verb is at index 6
ambiguous["effect"] = ambiguous.surprisal - control.surprisal
effects = ambiguous.pivot(index="position", columns="text_id", values="effect").loc[-2:2]

# %% tags=["hide-input", "data-garden_paths"]
fig, ax = plt.subplots()
ax.axhline(0, color=COLOURS["neutral"], linewidth=0.8)
ax.plot(effects, color=COLOURS["model"], alpha=0.3)
mean_effects = effects.mean(axis=1)
ax.plot(mean_effects, "o-", color=COLOURS["model"], linewidth=2.5, label="Mean of the items")
ax.set_xticks(effects.index, ["the", "deer", "ran", "into", "the"])
ax.set(xlabel="Word, in the first item", ylabel="Extra bits without the comma")
ax.legend()
verb_effects = effects.loc[0]
chapter.show_figure(
    fig,
    f"Without the comma, the verb is more surprising in {(verb_effects > 0).sum()} of "
    f"{len(verb_effects)} items: by {verb_effects.mean():.1f} bits on average, from "
    f"{verb_effects.min():.1f} to {verb_effects.max():.1f}.",
    "Line chart of extra surprisal at five words around the verb, with a thin line for each item.",
    holds=verb_effects.mean() > 0,
)

# %% [markdown]
# ## Three choices that change the number
#
# We score a short passage, a sentence at a time, and then change one thing at a time.

# %%
passage = load_sample_text("english")
texts = [f"{sentence.strip()}." for sentence in passage.split(".")[:-1]][: 4 if sample else 24]
words = score_words(lm, texts, cache=config.cache)
words["position"] = words.groupby("text_id").cumcount() + 1

# %% [markdown]
# ### The boundary correction

# %%
uncorrected = score_words(lm, texts, correction=False, cache=config.cache)
words["correction"] = words.surprisal - uncorrected.surprisal

# %% tags=["hide-input"]
absolute_correction = words.correction.abs()
chapter.show_text(f"""Over {len(words)} words, the correction moves the median word by
    {absolute_correction.median():.2f} bits, and {(absolute_correction > 1).mean():.0%} of words by
    more than one bit. It is large where the model doubts
    that a word is over, because it expects a suffix or punctuation. That cost moves from the next
    word to this one, so it matters most when an analysis turns on *which* word is hard.""")
display_table = words.assign(uncorrected=uncorrected.surprisal, next_word=words.word.shift(-1))
display_table = display_table.loc[words.correction.nlargest(5).index]
show_table(
    display_table[["word", "next_word", "uncorrected", "surprisal"]].set_axis(
        ["Word", "Next word", "Uncorrected", "Corrected"], axis=1
    ),
    "The five words to which the correction adds most, in bits.",
    index=False,
)

# %% [markdown]
# ### The start token
#
# Some tools feed the model the bare text. The first word then has no surprisal at all, and every
# later word has a different context: it no longer follows the start of a document.

# %%
lm_without_start = load_model(model, revision, device, start_token=False)
scores_without_start = score_words(lm_without_start, texts, cache=config.cache)
words["start_token_change"] = scores_without_start.surprisal - words.surprisal

# %% tags=["hide-input"]
absolute_change = words.start_token_change.abs()
early_words = words.assign(change=absolute_change)[words.position.between(2, 12)]
mean_by_position = early_words.groupby("position").change.mean()
fig, ax = plt.subplots()
ax.scatter(early_words.position, early_words.change, s=10, alpha=0.3, color=COLOURS["model"])
ax.plot(mean_by_position, "o-", color=COLOURS["model"], label="Mean")
ax.set(xlabel="Word's position in its sentence", ylabel="Absolute change (bits)")
ax.legend()
chapter.show_figure(
    fig,
    f"Without the start token, the second word moves by {mean_by_position[2]:.2f} bits on average, "
    f"and words from the sixth on by {absolute_change[words.position >= 6].mean():.2f}.",
    "Scatter plot of each word's change in surprisal against its position, with the mean as a line.",
)

# %% [markdown]
# ### Sixteen-bit arithmetic
#
# Models are often run with 16-bit numbers, to halve their memory. `bfloat16` keeps only about
# three significant digits. We compare it with `float32`, for this model and for Pythia-70M.


# %% tags=["data-choices"]
def compute_rounding_error(name, revision):
    float32_scores, bfloat16_scores = (
        score_words(load_model(name, revision, device, dtype), texts, cache=config.cache)
        for dtype in ["float32", "bfloat16"]
    )
    return (bfloat16_scores.surprisal - float32_scores.surprisal).abs()


revisions = {PYTHIA: None, model: revision}
rounding_errors = {name: compute_rounding_error(name, revisions[name]) for name in revisions}
changes = {"Boundary correction": words.correction, "No start token": words.start_token_change}
changes |= {f"bfloat16, {name.split('/')[-1]}": error for name, error in rounding_errors.items()}
summary = pd.DataFrame(changes).abs().agg(["mean", "median", "max"]).T.rename_axis("choice")
show_table(
    summary.rename(columns=str.capitalize),
    f"Absolute change in a word's surprisal, in bits, over {len(words)} words.",
)

# %% [markdown]
# Why should rounding matter so much? Only differences between logits count, so let us see how large
# Pythia-70M's logits are, and how far apart `bfloat16`'s numbers lie at that size.

# %%
pythia = load_model(PYTHIA, device=device)
with torch.no_grad():
    input_ids = pythia.tokenizer(context, return_tensors="pt").input_ids.to(pythia.device)
    max_logit = pythia.model(input_ids).logits[0, -1].max().item()
spacing = 2 ** np.floor(np.log2(abs(max_logit))) * torch.finfo(torch.bfloat16).eps

# %% tags=["hide-input"]
chapter.show_text(
    f"""This model's logits all sit far from zero: the largest after our example context is
    {max_logit:,.0f}. At that size, neighbouring `bfloat16` numbers are {spacing:g} apart, which is
    a factor of {math.exp(spacing):,.0f} in probability. That is one reason why it is off by
    {rounding_errors[PYTHIA].mean():.1f} bits on the average word. So `load_model` uses `float32` on
    every device, whatever the checkpoint was saved in.""",
    holds=spacing > 1,
)

# %% [markdown]
# ## Three things to remember
#
# 1. A model predicts tokens, and a word may be several. Their surprisals add.
# 2. A word is not over until the next one starts, so the cost of a boundary belongs to the word
#    that it ends.
# 3. The correction, the start token and the arithmetic each change the number. Report all three,
#    with the model and its revision.
#
# ## Limits
#
# - Words here are whatever lies between spaces, so `work.` includes its full stop. To score a word
#   without its punctuation, give its offsets to `score_spans`. Punctuation ends such a word as a
#   space does, so there $B_{\text{after}}$ counts both, and the value is the same whatever follows.
# - Entropy is over tokens, so it cannot be compared between models with different vocabularies.
# - The eight garden paths and the passage illustrate these effects. They are not a sample of
#   English, which is why they come with ranges and not with confidence intervals.
#
# ## Check yourself

# %% tags=["remove-input"]
show_quiz(
    "A word has two tokens, with probabilities 1/8 and 1/2. What is its surprisal, before the correction?",
    2,
    [
        ("2 bits.", "That is the mean of the two. The word needs both tokens, so their costs add."),
        ("3 bits.", "That is the first token alone."),
        ("4 bits.", "The probabilities multiply to 1/16, and so 3 bits and 1 bit add to 4."),
    ],
)
show_quiz(
    "Where does the boundary correction add most to a word?",
    0,
    [
        (
            "Where the model expected the word to go on.",
            "A space is then surprising, and that cost belongs to the word that stopped.",
        ),
        ("Where the word is rare.", "A rare word can still have an obvious end."),
        (
            "Where the word has many tokens.",
            "The correction is about one boundary at each end, however many tokens lie between.",
        ),
    ],
)

# %% [markdown]
# ## Exercises
#
# **1.** Without the correction, can *spoonful* ever be less surprising than *spoon*, if its tokens
# are `·spoon` and `ful`? Try both after *She added a heaped*.
#
# <details><summary>Solution</summary>
#
# No: the uncorrected sum for *spoonful* is that for *spoon* plus a positive term. With the
# correction it can be, because *spoon* must then pay for ending.
#
# ```python
# minimal_pair = [f"She added a heaped {word}" for word in ["spoon", "spoonful"]]
# for correction in [False, True]:
#     scores = score_words(lm, minimal_pair, correction=correction, cache=config.cache)
#     print(scores.groupby("text_id").surprisal.last())
# ```
#
# </details>
#
# **2.** Use `score_spans` to score *dried* in *They sell sun-dried tomatoes, olives and bread.*
# Which boundary terms apply?
#
# <details><summary>Solution</summary>
#
# Only $B_{\text{after}}$. No space comes before *dried*, so there is nothing to subtract.
# `correction="space"` adds the $B$ of this chapter. The default adds less, because it lets
# punctuation end the word too.
#
# ```python
# from helpers import score_spans
#
# text = "They sell sun-dried tomatoes, olives and bread."
# span = pd.DataFrame({"text": [text], "start": [14], "end": [19]})
# bits = {
#     correction: score_spans(lm, span, correction=correction, cache=config.cache).surprisal[0]
#     for correction in [False, "space", True]
# }
# boundary_after = compute_boundary_surprisal(text[:19])
# assert math.isclose(bits["space"] - bits[False], boundary_after, abs_tol=0.02)
# print(bits)
# ```
#
# </details>
#
# ## Where the numbers came from

# %% tags=["hide-input"]
chapter.finish(choices=summary, garden_paths=effects)
