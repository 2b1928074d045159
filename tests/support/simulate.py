"""Simulated outcomes for scored words, under which the true mean effect of surprisal is zero.

Each of `NULL_SIMULATORS` takes scored rows and a random generator, and returns an effect in
milliseconds for each row.
"""

import re
import subprocess

import numpy as np
import pandas as pd

from helpers import confound_check

NOISE_SD = 60


def make_experiment(item_count=24, participant_count=8, word_count=6, seed=0):
    """Each participant reads one of an item's two versions. 10% of the rows are missing."""
    rng = np.random.default_rng(seed)
    levels = [range(item_count), range(2), range(1, word_count + 1)]
    stimuli = pd.MultiIndex.from_product(levels, names=["item", "version", "position_in_text"])
    stimuli = stimuli.to_frame(index=False)
    n, position = len(stimuli), stimuli.position_in_text
    stimuli["scored_text_id"] = 2 * stimuli["item"] + stimuli.version
    stimuli["position_in_sentence"] = position
    stimuli["ends_sentence"] = stimuli["before_punctuation"] = (position == word_count).astype(int)
    stimuli["zipf_frequency"] = rng.uniform(2, 7, n).round(2) * (rng.random(n) > 0.05)
    stimuli["length"] = rng.integers(1, 12, n)
    stimuli["surprisal"] = 20 - 2 * stimuli.zipf_frequency + rng.normal(0, 2, n)
    for name in ["surprisal", "zipf_frequency", "length"]:
        stimuli[f"prev_{name}"] = stimuli.groupby("scored_text_id")[name].shift()
        stimuli[f"prev2_{name}"] = stimuli.groupby("scored_text_id")[name].shift(2)
    rows = stimuli.merge(pd.Series(range(participant_count), name="participant"), "cross")
    rows = rows[(rows["item"] + rows.participant) % 2 == rows.version].sample(
        frac=0.9, random_state=0
    )
    rows["trial no."] = rng.integers(0, 50, len(rows))
    rows["class"] = rng.choice(["noun", "verb", "other"], len(rows))
    rows["rt"] = 300 + 9 * rows.participant + 3 * rows.surprisal + rng.normal(0, 40, len(rows))
    return rows


def run_r_script(rscript, check, directory):
    """Run `check.script()` in `directory`. Return its slopes, named as in `check.lags`."""
    directory.mkdir()
    check.analysis.to_csv(directory / "analysis.tsv", sep="\t", index=False)
    (directory / "analysis.R").write_text(check.script())
    process = subprocess.run([rscript, directory / "analysis.R"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    rows = re.findall(r"(?m)^(?:lag_)?(headline|\d|sum|log_odds) +(\S+)", process.stdout)
    return {name: float(estimate) for name, estimate in rows}


def simulate_no_effect(rows, rng):
    return 0 * rows.length


def simulate_position_effect(rows, rng):
    return -4 * rows.position_in_sentence


def simulate_first_word_effect(rows, rng):
    return 100 * (rows.position_in_sentence == 1)


def simulate_wrap_up_effect(rows, rng):
    return 60 * rows.ends_sentence + 30 * rows.before_punctuation


def simulate_hinge_frequency_effect(rows, rng):
    return 30 * (4.5 - rows.zipf_frequency).clip(lower=0)


def simulate_quadratic_frequency_effect(rows, rng):
    return 4 * (8 - rows.zipf_frequency) ** 2


def sample_random_effect(ids, rng, sd):
    """Draw one normal value with standard deviation `sd` for each distinct value of `ids`."""
    codes = np.unique(ids, return_inverse=True)[1]
    return rng.normal(0, sd, codes.max() + 1)[codes]


def simulate_participant_effects(rows, rng):
    """Random slopes of surprisal and random intercepts, both with a mean of zero."""
    slopes = sample_random_effect(rows.participant, rng, 4)
    return slopes * rows.surprisal + sample_random_effect(rows.participant, rng, 60)


def simulate_item_effects(rows, rng):
    """Random intercepts for texts and for the words in them."""
    word_ids = rows.scored_text_id * 1000 + rows.position_in_text
    text_effects = sample_random_effect(rows.scored_text_id, rng, 40)
    return text_effects + sample_random_effect(word_ids, rng, 40)


def simulate_combined_effects(rows, rng):
    simulators = [
        simulate_position_effect,
        simulate_quadratic_frequency_effect,
        simulate_participant_effects,
        simulate_item_effects,
    ]
    return sum(simulator(rows, rng) for simulator in simulators)


NULL_SIMULATORS = [
    simulate_no_effect,
    simulate_position_effect,
    simulate_first_word_effect,
    simulate_wrap_up_effect,
    simulate_hinge_frequency_effect,
    simulate_quadratic_frequency_effect,
    simulate_participant_effects,
    simulate_item_effects,
    simulate_combined_effects,
]


def repeat_for_participants(scored, participant_count):
    """Repeat each row of `scored` for `participant_count` participants."""
    rows = scored.loc[scored.index.repeat(participant_count)].reset_index(drop=True)
    return rows.assign(participant=np.tile(np.arange(participant_count), len(scored)))


def compute_detection_rate(rows, simulator, run_count, effect=0.0):
    """Return the share of `run_count` simulations in which the check reports an effect.

    `simulator` is one of `NULL_SIMULATORS`, and `effect` is the true slope in milliseconds per bit.
    """
    results = []
    for seed in range(run_count):
        rng = np.random.default_rng([seed, NULL_SIMULATORS.index(simulator)])
        times = 300 + simulator(rows, rng) + effect * rows.surprisal
        times += rng.normal(0, NOISE_SD, len(rows))
        results.append(confound_check(rows.assign(rt=times.astype(float)), "rt").verdict)
    assert "none" not in results
    return 1 - results.count("unclear") / run_count
