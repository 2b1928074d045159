"""`read_stimuli` reads a table correctly, or raises an error whose parameters correct the read."""

from pathlib import Path

import pandas as pd
import pytest

from helpers.errors import Parameter, UserError
from helpers.tables.stimuli.reader import read_stimuli

CASES = Path(__file__).parent / "cases" / "stimuli"
SENTENCES = ["The porter unlocked the gate.", "A sparrow built its nest there."]


def get_hints(table, match=None, **options):
    """Return the parameters, with suggested values, of the error that reading `table` raises."""
    with pytest.raises(UserError, match=match) as caught:
        read_stimuli(table, **options)
    return [parameter for parameter in caught.value.parameters if parameter.value is not None]


def to_options(*parameters):
    return {parameter.name: parameter.value for parameter in parameters}


def get_scored_words(stimuli):
    return [stimuli.spans.word[index] if index >= 0 else None for index in stimuli.span_indices[""]]


def make_word_rows(sentences=SENTENCES):
    rows = [
        (item, index, word)
        for item, sentence in enumerate(sentences)
        for index, word in enumerate(sentence.split(), start=1)
    ]
    return pd.DataFrame(rows, columns=["item", "counter", "word"])


@pytest.mark.parametrize("options", [{}, {"word_column": "Target", "sentence_id_column": "Item"}])
def test_unassigned_frame_column_is_suggested(options):
    path = CASES / "frame_column_unknown.csv"
    use_frames, ignore_frames = get_hints(path, **options)
    assert use_frames == Parameter("frame_column", "Opening")
    stimuli = read_stimuli(path, **options, **to_options(use_frames))
    assert stimuli.texts[:2] == ["The porter unlocked the gate", "The porter unlocked the melon"]
    assert get_scored_words(stimuli) == ["gate", "melon", "nest", "piano"]
    assert read_stimuli(path, **to_options(ignore_frames)).texts == ["gate melon", "nest piano"]


def test_frame_hint_includes_context_column():
    path = CASES / "frame_column_hint.csv"
    stimuli = read_stimuli(path, **to_options(*get_hints(path)[:2]))
    assert stimuli.texts == [
        "The porter found a key. He unlocked the gate",
        "The porter lost a key. He unlocked the gate",
        "Spring came early. The sparrow built a nest",
        "Spring came late. The sparrow built a nest",
    ]
    assert get_scored_words(stimuli) == ["gate"] * 4 + ["nest"] * 4


@pytest.mark.parametrize("ids", [{}, {"item": 1}])
@pytest.mark.parametrize(
    ("phrase", "targets", "expected"),
    [
        ("Der Wächter öffnete das", ["Tor", "Brot"], "Der Wächter öffnete das Tor"),
        ("He opened the ___ at dawn.", ["gate", "melon"], "He opened the gate at dawn."),
        ("He opened the gate at dawn.", ["gate", "dawn"], "He opened the gate at dawn."),
        ("门卫打开了那扇很大的", ["门", "瓜"], "门卫打开了那扇很大的门"),
    ],
)
def test_targets_with_unassigned_phrases_get_working_hint(ids, phrase, targets, expected):
    table = pd.DataFrame({**ids, "material": phrase, "target": targets})
    stimuli = read_stimuli(table, **to_options(get_hints(table)[0]))
    assert (stimuli.texts[0], get_scored_words(stimuli)) == (expected, targets)


def test_word_rows_with_other_phrase_columns_are_accepted():
    table = make_word_rows()
    table["title"] = "A long day in the life of the old town"
    table["question"] = "Did the porter unlock the gate before the sparrow sang?"
    table["passage_text"] = " ".join(SENTENCES)
    table["stimulus"] = [SENTENCES[item] for item in table["item"]]
    table["lemma"] = table.word.str.lower().str.rstrip(".")
    table["remaining"] = table.groupby("item").cumcount(ascending=False)
    assert read_stimuli(table).texts == SENTENCES


def test_sentence_column_that_contradicts_word_rows_is_suggested():
    table = make_word_rows().rename(columns={"counter": "word_index"})
    table["stimulus"] = [SENTENCES[item] for item in table["item"]]
    table["word"] = table.word.str.rstrip(".")
    use_sentences, ignore_sentences = get_hints(table)
    assert read_stimuli(table, **to_options(use_sentences)).texts == SENTENCES
    assert read_stimuli(table, **to_options(ignore_sentences)).texts[0] == SENTENCES[0][:-1]


def test_word_column_with_punctuation_is_suggested():
    path = CASES / "two_word_columns.tsv"
    better, original = (read_stimuli(path, **to_options(hint)) for hint in get_hints(path))
    assert better.texts == ["When the porter left, rain fell. Nobody noticed."]
    assert original.texts == ["When the porter left rain fell Nobody noticed"]


def test_word_column_with_letter_case_is_suggested():
    table = make_word_rows()
    table = table.assign(displayed=table.word, word=table.word.str.lower())
    assert read_stimuli(table, **to_options(get_hints(table, "case")[0])).texts == SENTENCES


def test_label_text_column_suggests_sentence_column():
    table = pd.DataFrame({"text": ["porter", "sparrow"], "stimulus": SENTENCES})
    better, original = (read_stimuli(table, **to_options(hint)) for hint in get_hints(table))
    assert (better.texts, original.texts) == (SENTENCES, ["porter", "sparrow"])


def test_numeric_word_column_and_relative_position_are_skipped():
    table = pd.DataFrame({"WORD": [1, 2, 3], "SENTENCE": 1, "IA_LABEL": ["佢哋", "搭", "車。"]})
    table["Word_Position"] = [0.33, 0.67, 1.0]
    assert read_stimuli(table).texts == [("佢哋", "搭", "車。")]
    assert get_hints(table.drop(columns="IA_LABEL"), "numbers") == [Parameter("verbatim", True)]


def test_missing_first_words_raise_until_rows_are_added():
    path = CASES / "first_word_missing.csv"
    (ignore_index,) = get_hints(path, "trigger_idx.*lacks its first word")
    assert read_stimuli(path, **to_options(ignore_index)).texts[1] == "sparrow built a nest."
    table = pd.read_csv(path)
    first_words = pd.DataFrame({"text_id": [1, 2], "trigger_idx": 1, "word": ["The", "A"]})
    stimuli = read_stimuli(pd.concat([table, first_words]).sort_values(["text_id", "trigger_idx"]))
    assert stimuli.texts == ["The porter unlocked the gate.", "A sparrow built a nest."]


@pytest.mark.parametrize("rows", [slice(0, 4), slice(None)])
def test_missing_first_word_raises_with_index_column(rows):
    table = pd.read_csv(CASES / "first_word_missing.csv")[rows]
    get_hints(table, "lacks the word numbered 1", index_column="trigger_idx")


def test_unassigned_index_column_reveals_sorted_rows():
    table = make_word_rows().sort_values(["item", "word"])
    assert read_stimuli(table, **to_options(get_hints(table, "order")[0])).texts == SENTENCES


def test_unassigned_index_column_reveals_dropped_row():
    table = make_word_rows().drop(2)
    hint = get_hints(table, "gaps")[0]
    get_hints(table, "lacks the word numbered 3", **to_options(hint))


def test_provo_hints_select_interest_area_columns():
    path = CASES / "provo_layout.csv"
    options = to_options(*get_hints(path))
    options |= to_options(*get_hints(path, **options)[:2])
    stimuli = read_stimuli(path, **options)
    assert stimuli.texts == ["The porter left.", "A sparrow sang."]
    assert get_scored_words(stimuli) == ["porter", "left.", "The", "sparrow", "sang.", "A"]


def test_syntaxgym_hint_gives_regions():
    path = CASES / "syntaxgym.csv"
    stimuli = read_stimuli(path, **to_options(*get_hints(path)))
    assert stimuli.texts == ["The porter unlocked the gate", "The porter unlocked the melon"]
    assert get_scored_words(stimuli) == pd.read_csv(path).content.tolist()


def test_meco_column_names_are_detected():
    table = make_word_rows().set_axis(["trialid", "ianum", "ia"], axis=1)
    assert sorted(read_stimuli(table[::-1]).texts) == sorted(SENTENCES)


def test_word_list_hint_scores_words_without_context():
    table = pd.DataFrame({"word": ["gate", "NA", "nest"], "rt": [1, 2, 3]})
    assert read_stimuli(table, **to_options(*get_hints(table))).texts == ["gate", "NA", "nest"]


@pytest.mark.parametrize("separator", ["|", " ", "; ", ","])
def test_per_word_lists_are_split_across_word_rows(separator):
    table = pd.DataFrame({"text": ["The porter left.", "Birds sang."], "other": ["1 2", "3 4"]})
    table["times"] = [separator.join(times) for times in (["310", "NA", "452.5"], ["295", "401"])]
    stimuli = read_stimuli(table)
    result = stimuli.table.iloc[stimuli.row_indices]
    assert result.times.tolist() == ["310", "NA", "452.5", "295", "401"]
    assert result.other.tolist() == ["1 2"] * 3 + ["3 4"] * 2


def test_per_word_lists_in_file_become_numbers():
    stimuli = read_stimuli(CASES / "list_of_times.csv")
    assert stimuli.table.times.iloc[stimuli.row_indices].tolist() == [310, 388, 452, 295, 401, 433]
    assert get_scored_words(stimuli) == ["The", "porter", "left.", "A", "sparrow", "sang."]


def test_decimal_comma_is_not_a_per_word_list():
    table = pd.DataFrame({"text": ["Birds sang."], "rating": ["3,5"]})
    assert read_stimuli(table).table.rating.tolist() == ["3,5"]


@pytest.mark.parametrize(
    ("name", "options", "cause", "expected"),
    [
        ("marked_target.txt", {}, "marked targets", "The porter unlocked the *gate*"),
        ("spaced_comma.txt", {}, "spaces before", "When the porter left , the gate swung open"),
        (
            "html_stimulus.csv",
            {"text_column": "stimulus"},
            "HTML",
            '<p class="s">The porter unlocked the gate.</p>',
        ),
    ],
)
def test_markup_in_file_raises_unless_verbatim(name, options, cause, expected):
    hints = get_hints(CASES / name, cause, **options)
    assert read_stimuli(CASES / name, **options, **to_options(*hints)).texts[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "The porter unlocked the _gate_",
        "The porter unlocked the [gate] today.",
        "The_porter unlocked the_gate.",
        "The porter unlocked the ___.",
        "*The porter unlock the gate.",
        "The porter / unlocked / the gate.",
        "The porter|unlocked|the gate.",
        "The porter^ unlocked^ the gate.",
        "The porter &amp; the maid left.",
        "Later%2C the porter left.",
        "(1a) The porter left.",
        "The porter did n't leave",
        "1,a,The porter left.,310",
        "p1\tThe porter left.",
        '{"text": "The porter left."}',
        "1 1 2 porter 388",
    ],
)
def test_annotated_or_structured_text_raises_unless_verbatim(text):
    table = pd.DataFrame({"text": [text]})
    assert read_stimuli(table, **to_options(*get_hints(table))).texts == [text]


def test_marked_targets_among_unmarked_fillers_raise():
    texts = [
        f"The porter unlocked {'*gate*' if n < 12 else 'gate'} {n} at dawn." for n in range(120)
    ]
    get_hints(pd.DataFrame({"text": texts}), "marked targets")


@pytest.mark.parametrize(
    "texts",
    [
        ['"Well . . . perhaps," she said (twice); he/she didn\'t mind, and/or care!'],
        ["Tyger Tyger, burning bright,", "\tIn the forests of the night;", "— and then"],
        ["The porter\tleft."],
        ["gate", "NA", "nest", "007", "well-known"],
        ["In 1990, 45 of 60 paid $1,250,000, or .5 of 3/4.", "3.5 million left at 10:30."],
        ["Add 12 and 30.", "1984 was a year.", "Is 3 < 5 and 7 > 2, or 2 * 3 = 6?"],
        ["Voici l'homme : il dort !", "Am 3. Mai kam er.", "Hij werkt 's avonds."],
        ["佢哋 搭 車 , 我 行 路 .", "我 今天 去 学校 。"],
        [f"He read page {n} aloud." for n in range(30)] + ["He read _that_ page [sic] aloud."],
    ],
)
def test_natural_language_is_accepted(texts):
    assert len(read_stimuli(pd.DataFrame({"text": texts})).texts) == len(texts)


def test_placeholder_zero_does_not_determine_index_base():
    path = CASES / "index_base.csv"
    one_based, zero_based = get_hints(path)
    stimuli = read_stimuli(path, skip_bad_rows=True, **to_options(one_based))
    assert (stimuli.first_index, get_scored_words(stimuli)) == (1, ["gate", "nest", None])
    stimuli = read_stimuli(path, **to_options(zero_based))
    assert (stimuli.first_index, get_scored_words(stimuli)) == (0, ["at", "in", "It"])


def test_index_base_needs_two_rows_of_evidence_without_words():
    get_hints(pd.DataFrame({"text": SENTENCES, "word_index": [5, 2]}), "first_index")
    assert read_stimuli(pd.DataFrame({"text": SENTENCES, "word_index": [5, 6]})).first_index == 1


def test_first_index_zero_reveals_missing_first_word_rows():
    table = make_word_rows().rename(columns={"counter": "word_index"})
    assert read_stimuli(table).first_index == 1
    get_hints(table, "lacks the word numbered 0", first_index=0)


def test_na_sentence_is_a_missing_text():
    path = CASES / "na_sentence.csv"
    stimuli = read_stimuli(path, whole=True, **to_options(*get_hints(path, "no text")))
    expected = pd.read_csv(path).sentence
    assert get_scored_words(stimuli) == [None if pd.isna(text) else text for text in expected]


def test_na_is_missing_among_phrases_and_a_word_among_words():
    contexts = pd.DataFrame({"context": ["It rained.", "NA"], "text": "We left."})
    assert read_stimuli(contexts).texts == ["It rained. We left.", "We left."]
    regions = pd.DataFrame(
        {"region1": "The man", "region2": ["who sang", "NA"], "region3": "left."}
    )
    assert read_stimuli(regions).texts == ["The man who sang left.", "The man left."]
    assert read_stimuli(make_word_rows(["He wrote NA there."])).texts == ["He wrote NA there."]
