"""Researchers' files, as they saved them, through `improbable score` and the confound check."""

import pandas as pd
import pytest
import simulate
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from helpers import compare_conditions, confound_check, load_model, read_table, score_table
from helpers.cli import main
from helpers.tables.stimuli.reader import read_stimuli
from improbable_book.datasets.downloads import fetch_dataset
from improbable_book.datasets.english import load_natural_stories, load_story_words

pytestmark = pytest.mark.reference


@pytest.fixture
def score_file(tmp_path):
    def run_command(name, options="", model="openai-community/gpt2"):
        source, output = fetch_dataset(name)[0], tmp_path / "scored.tsv"
        main(["score", str(source), "--model", str(model), "-o", str(output), *options.split()])
        rows, original = read_table(output), read_table(source)
        if source.suffix != ".jsonl":
            pd.testing.assert_frame_equal(rows[list(original)], original)
        return rows

    return run_command


def test_graded_cloze_agrees_with_lme4(score_file):
    rows = score_file("graded_cloze", "--skip-bad-rows")
    assert rows.FullSentence[rows.surprisal.isna()].nunique() == 1  # truncated in the file
    slope = confound_check(rows, "SUM_3RT_trimmed").headline
    lme4_estimate, lme4_error = 3.2649, 0.5219  # what the check's own script prints
    assert slope.low < lme4_estimate < slope.high
    assert abs(slope.estimate - lme4_estimate) < lme4_error
    assert_allclose(slope[["estimate", "low", "high"]].astype(float), [3.57, 2.49, 4.66], atol=0.1)
    effects = compare_conditions(rows, "condition", "SUM_3RT_trimmed").effects
    verdicts = effects.verdict["condition", "HC − LC"]
    assert verdicts.tolist() == ["matched", "matched", "differs", "differs"]
    assert (slope.held_fixed, round(slope.estimate, 2)) == ("+ word mean", 3.53)


def test_ucl_partial_r_squared_matches_reference(score_file):
    rows = score_file("ucl", "--item-column sent_id --index-column context_length")
    assert (rows.position_in_text == rows.context_length + 1).all()
    inner = rows[rows.is_start_end == 0]
    # Of the variance that the controls leave, the percentage that surprisal explains.
    intervals = {"RTfirstpass": (0.1, 2.2), "self_paced_reading_time": (0, 1.1), "N400": (0.9, 3.6)}
    for (outcome, (low, high)), raw_share in zip(
        intervals.items(), [0.301, 0.021, 0.067], strict=True
    ):
        table = confound_check(inner, outcome, item_column="sent_id").table
        shares = table[table.statistic == "correlation"].set_index("held_fixed").estimate ** 2
        assert_allclose(shares["Alone"], raw_share, atol=0.005)
        assert low < 100 * shares["+ position"] < high
    # These two references are for all rows, with linear terms.
    for extra_terms, slope in [("", -0.068), ("+ cloze_s", -0.007)]:
        fit = smf.ols(f"N400 ~ surprisal + zipf_frequency + length_new {extra_terms}", rows).fit()
        assert_allclose(fit.params["surprisal"], slope, atol=0.005)


def test_maze_times_and_released_surprisals_align_with_words():
    words = load_story_words().dropna(subset="Maze")
    maze = pd.read_csv(fetch_dataset("maze")[0], sep="\t").groupby(["docid", "sentid", "sentpos"])
    lengths = maze.wlen.first().groupby("sentid").agg(list)
    assert words.word.str.len().groupby(words.unit).agg(list).to_dict() == lengths.to_dict()
    assert_allclose(words[["160M", "2.8B"]].corrwith(words.Maze) ** 2, [0.345, 0.290], atol=0.001)


def test_garden_path_effects_match_reference(score_file):
    columns = (
        "--text-column ambiguous,unambiguous --index-column disambPositionAmb,disambPositionUnamb"
    )
    rows = score_file("garden_paths", f"{columns} --first-index 1 --correction space")
    effects = (rows.surprisal_ambiguous - rows.surprisal_unambiguous).groupby(rows.condition).mean()
    assert_allclose(effects[["NPS_UAMB", "NPZ_UAMB", "MVRR_UAMB"]], [2.30, 6.55, 3.23], atol=0.01)
    contrasts = compare_conditions(rows, "version, condition").effects.xs(
        "surprisal", level="measure"
    )
    assert_allclose(contrasts.estimate["version"], -effects.mean())


def test_blimp_accuracy_matches_published_value(score_file):
    rows = score_file("blimp")
    is_correct = rows.surprisal_sentence_good < rows.surprisal_sentence_bad
    assert_allclose(is_correct.mean(), 0.994, atol=0.005)


def test_meco_missing_word_invalidates_rest_of_its_text(score_file, get_model_directory):
    options = "--language nl"
    with pytest.raises(SystemExit, match="lacks the word numbered 149"):
        score_file("meco_dutch", options)
    rows = score_file("meco_dutch", f"{options} --skip-bad-rows", get_model_directory("gpt2"))
    assert rows.surprisal.isna().equals((rows.trialid == 3) & (rows.ianum > 149))
    assert confound_check(rows, "gaze_rt").verdict != "none"


def test_mcfix_words_come_from_interest_area_labels():
    path = next(path for path in fetch_dataset("mcfix") if path.name.endswith("trad_NR_first.csv"))
    stimuli = read_stimuli(path, "yue")
    assert stimuli.columns["word"] == ["IA_LABEL"]
    assert "".join(stimuli.texts[0]).startswith("六歲嗰年，我喺一本書入面見過")


@pytest.fixture(scope="module")
def sentences():
    """The first 80 sentences of Natural Stories under GPT-2."""
    words = load_natural_stories().sort_values(["item", "zone"]).word
    texts = words.groupby(words.str.contains("[.!?]'?$").shift(fill_value=False).cumsum()).agg(
        " ".join
    )
    scores = score_table(load_model("openai-community/gpt2"), pd.DataFrame({"text": texts[:80]}))
    return scores.drop(columns=scores.filter(like="prev").columns)


def test_false_positive_rate_is_near_five_percent(sentences):
    rows = simulate.repeat_for_participants(sentences, 12)
    rates = [simulate.compute_detection_rate(rows, cause, 20) for cause in simulate.NULL_SIMULATORS]
    # At a true 5%, either limit is passed by chance in under 1% of such tests.
    assert max(rates) <= 0.25
    assert sum(rates) / len(rates) <= 0.1


def test_true_effect_is_detected(sentences):
    assert (
        simulate.compute_detection_rate(
            simulate.repeat_for_participants(sentences, 12),
            simulate.simulate_quadratic_frequency_effect,
            10,
            effect=1,
        )
        == 1
    )
