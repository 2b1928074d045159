"""The explorers in real Chromium, compared with Python's values."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch
from notebook_runner import read_committed_notebook

from helpers import Decoding
from improbable_book.datasets.corpora import load_sample_text
from improbable_book.display import explorers, format_estimate
from improbable_book.site.pages import get_outputs
from improbable_book.stats.counting import compute_coverage, count_tokens, infer_token_unit

pytestmark = pytest.mark.browser
TEXTS = {
    language: load_sample_text(language) for language in ("english", "vietnamese", "cantonese")
}
MARKUP = '</script></textarea><img src=x onerror="throw 1"> __proto__ &amp; $x$'


@pytest.fixture
def get_part(page, monkeypatch):
    monkeypatch.setattr(explorers, "display", lambda html: page.set_content(html.data))
    return lambda key: page.locator(f"[data-part={key}]")


def assert_statistics_match(get_part, text, size, unit=None):
    for key, value in compute_coverage(
        count_tokens(text, unit or infer_token_unit(text)), size
    ).items():
        actual = float(get_part(key).inner_text().replace(",", "").rstrip("%"))
        expected = value if isinstance(value, int) else pytest.approx(100 * value, abs=0.0501)
        assert actual == expected, key


def test_coverage_matches_python_after_drag_and_keyboard_input(page, get_part):
    explorers.show_coverage_explorer(TEXTS, 20)
    assert_statistics_match(get_part, TEXTS["english"], 20)
    assert get_part("list").locator(".included").count() == 20

    curve, bounding_box = get_part("curve").inner_html(), get_part("slider").bounding_box()
    page.mouse.move(
        bounding_box["x"] + 0.1 * bounding_box["width"],
        bounding_box["y"] + bounding_box["height"] / 2,
    )
    page.mouse.down()
    page.mouse.move(
        bounding_box["x"] + 0.5 * bounding_box["width"],
        bounding_box["y"] + bounding_box["height"] / 2,
        steps=5,
    )
    size = int(get_part("number").input_value())
    page.mouse.up()
    assert 10 < size < 20  # half way along a log scale of about 200 types
    assert_statistics_match(get_part, TEXTS["english"], size)
    assert get_part("curve").inner_html() != curve

    page.keyboard.press("ArrowRight")
    get_part("text").press("Control+End")
    page.keyboard.type(" Zebra, the ZEBRA!")
    assert_statistics_match(get_part, TEXTS["english"] + " Zebra, the ZEBRA!", size + 1)

    get_part("number").fill("7")
    for language, text in TEXTS.items():
        get_part("preset").select_option(language)
        for unit in ("auto", "words", "characters"):
            get_part("unit").select_option(unit)
            if (language, unit) == ("cantonese", "words"):
                assert get_part("unspaced").is_visible()
            else:
                assert_statistics_match(get_part, text, 7, None if unit == "auto" else unit)
    get_part("preset").select_option("Your text")
    assert get_part("text").input_value().endswith("ZEBRA!")


def test_coverage_counts_words_of_a_segmented_sample(get_part):
    explorers.show_coverage_explorer(
        {"one": "我哋去飲茶" * 5}, 2, segmented={"one": "我哋 去 飲茶 " * 5}
    )
    get_part("unit").select_option("words")
    assert_statistics_match(get_part, "我哋 去 飲茶 " * 5, 2, "words")
    assert get_part("unspaced").is_hidden()


def test_coverage_labels_vietnamese_tokens_as_syllables(get_part):
    def get_labels():
        return {get_part(key).text_content() for key in ("unit_label", "spaced_option")}

    explorers.show_coverage_explorer(TEXTS, 20)
    assert get_labels() == {"words"}
    get_part("preset").select_option("vietnamese")
    assert get_labels() == {"syllables"}
    for text, expected in [
        (unicodedata.normalize("NFD", TEXTS["vietnamese"]), "syllables"),
        ("Học_sinh được nghỉ ở trường", "words"),
        ("Être à côté de l'hôtel, não é possível", "words"),
        (TEXTS["english"] + " phở", "words"),
    ]:
        get_part("text").fill(text)
        assert get_labels() == {expected}


def test_coverage_size_input_follows_a_touch_drag(page, get_part):
    explorers.show_coverage_explorer(TEXTS, 20)
    get_part("number").fill("7")
    bounds, session = get_part("slider").bounding_box(), page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for kind, fraction in [("touchStart", 0.4), ("touchMove", 0.6), ("touchMove", 0.8)]:
        point = {"x": bounds["x"] + fraction * bounds["width"], "y": bounds["y"] + 14}
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert get_part("number").evaluate("input => input === document.activeElement")
    size = int(get_part("number").input_value())
    assert size > 20
    assert_statistics_match(get_part, TEXTS["english"], size)


def test_coverage_keeps_pasted_text_when_a_sample_is_edited(get_part):
    explorers.show_coverage_explorer(TEXTS, 20)
    get_part("text").fill("pasted")
    get_part("text").fill("pasted text")
    get_part("preset").select_option("english")
    get_part("text").fill("edited sample")
    expected = TEXTS | {"Your text": "pasted text", "Your text 2": "edited sample"}
    assert get_part("preset").locator("option").all_text_contents() == list(expected)
    for name, text in expected.items():
        get_part("preset").select_option(name)
        assert get_part("text").input_value() == text


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_coverage_handles_markup_empty_text_and_unicode(page, get_part, unit):
    explorers.show_coverage_explorer({"<b>user": MARKUP}, 3, unit)
    assert get_part("text").input_value() == MARKUP
    assert_statistics_match(get_part, MARKUP, 3, unit)
    assert page.locator("img, option b").count() == 0
    get_part("text").fill("")
    assert get_part("tokens").inner_text() == "0"
    assert "NaN" not in page.locator(".explorer").inner_html()
    text = (
        unicodedata.normalize("NFD", TEXTS["vietnamese"])
        + " हिंदी ΟΔΟΣ İ 𨋢🙂 a\x1fb\ufeffc — «x»"
        + " oﬃce office well\u2011known well-known don\u02bct don´t"
        + " wait—no wait--no don’t don't do\xadn't a\u200db 👩\u200d🔬 می\u200cروم"
    )
    get_part("text").fill(text)
    assert_statistics_match(get_part, text, 3, unit)


def test_coverage_bounds_dom_size_and_width_for_200k_words(page, get_part):
    page.set_viewport_size({"width": 360, "height": 700})
    explorers.show_coverage_explorer(TEXTS, 500)
    words = [f"w{n}" for n in np.random.default_rng(0).zipf(1.2, 200_000)]
    text = "\n".join(" ".join(words[i : i + 50]) for i in range(0, len(words), 50))
    get_part("text").evaluate("(area, text) => { area.value = text; area.oninput(); }", text)
    assert_statistics_match(get_part, text, 500)
    # The element count is bounded, so that rendering stays fast.
    assert page.locator(".explorer *").count() < 1500
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_sampling_explorer_matches_decoding_probabilities(page, get_part):
    rows = torch.randn(2, 5000, generator=torch.manual_seed(0)) * torch.tensor([[1.0], [5.0]])
    rows = rows.sort(descending=True).values.double()
    tokens = [MARKUP, *"abc"]
    explorers.show_sampling_explorer(
        [{"context": MARKUP, "tokens": tokens, "logits": r.tolist()} for r in rows]
    )
    for index, logits in enumerate(rows):
        get_part("context").select_option(index=index)
        for t, (slider_index, k), p in [
            (1, (15, None), 0.9),
            (0.7, (9, 40), 1),
            (1.5, (12, 640), 0.5),
        ]:
            for key, value in {"t": t, "k": slider_index, "p": p}.items():
                get_part(key).fill(str(value))
            probabilities = Decoding(t, k, p).compute_probabilities(logits)
            assert (
                int(get_part("support_size").inner_text().replace(",", ""))
                == (probabilities > 0).sum()
            )
            first = get_part("bars").locator("span").nth(1).inner_text()
            assert float(first.rstrip("%")) == pytest.approx(
                100 * probabilities[0].item(), abs=0.06
            )
    assert page.locator("img").count() == 0


def test_metaphor_explorer_matches_within_band_correlation(get_part):
    rng = np.random.default_rng(0)
    rarity = pd.Series(rng.normal(10, 2, 3200))
    surprisal, novelty = rarity + rng.normal(0, 2, 3200), rarity / 9 + rng.normal(0, 0.2, 3200)
    measures = pd.DataFrame({"s": surprisal, "n": novelty + surprisal / 50})
    explorers.show_metaphor_explorer(rarity, measures.s, measures.n)
    for slider_index in range(6):
        get_part("slider").fill(str(slider_index))
        residuals = measures - measures.groupby(
            pd.qcut(rarity, 2**slider_index, labels=False)
        ).transform("mean")
        assert get_part("correlation").inner_text() == f"{residuals.s.corr(residuals.n):.2f}"
        assert "NaN" not in get_part("plot").inner_html()


def test_training_explorer_displays_the_selected_checkpoint(page, get_part):
    text = f"{MARKUP} prices rose sharply"
    spans = pd.DataFrame({"text": text, "start": [-12, -19], "end": [-8, -13]}, [7, 3])
    spans[["start", "end"]] += len(text)
    surprisal = pd.DataFrame({0: [10.8, 10.9], 64: [6.21, 9.04]}, [3, 7])
    explorers.show_training_explorer(spans, surprisal, pd.Series({0: 0.1, 64: 0.618}))
    get_part("slider").fill("1")
    assert get_part("sentence").inner_text() == f"{MARKUP} prices 6.2 rose 9.0 sharply"
    assert [get_part(key).inner_text() for key in ("step", "correlation")] == ["64", "0.62"]
    assert page.locator("img").count() == 0


def test_reading_explorer_displays_each_subset_of_controls(page, get_part):
    subsets = [(), ("Frequency",), ("Length",), ("Frequency", "Length")]
    rng, fields = np.random.default_rng(0), ["low", "estimate", "high"]
    partial_r2 = {
        (o, s): pd.Series(np.sort(rng.uniform(0, 40, 3)), fields) for o in "ab" for s in subsets
    }
    explorers.show_reading_explorer(partial_r2)
    for (outcome, controls), row in partial_r2.items():
        get_part("outcome").select_option(outcome)
        for name in subsets[-1]:
            page.get_by_label(name).set_checked(name in controls)
        assert get_part("controlled").inner_text() == format_estimate(row, 1)
        assert get_part("alone").inner_text() == format_estimate(partial_r2[outcome, ()], 1)


def test_quiz_displays_feedback_on_keyboard_selection(page, get_part):
    explorers.show_quiz("Which?", 1, [("This", "Because no."), ("That", "Because yes.")])
    assert page.locator(".feedback:visible").count() == 0
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    assert page.locator(".feedback:visible").inner_text() == "✓ Right. Because yes."


def test_published_position_control_excludes_frequency_columns(page, get_part):
    outputs = get_outputs(read_committed_notebook("reading_times"))
    documents = (output.get("data", {}).get("text/html", "") for output in outputs)
    page.set_content(next(html for html in documents if "explorer reading" in html))
    get_part("outcome").select_option("Ratings of novelty")
    page.get_by_label("Position").check()
    assert float(get_part("controlled").inner_text().split()[0]) == pytest.approx(19.6, abs=0.1)
