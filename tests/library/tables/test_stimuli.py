"""`read_stimuli`: the texts and spans of each table layout."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from helpers.errors import UserError
from helpers.frequency import find_language_mismatch, get_zipf_frequencies
from helpers.tables.stimuli.reader import read_stimuli


def read_frame(table, **options):
    table = pd.DataFrame(table)
    return read_stimuli(table.set_axis(range(2, len(table) + 2)), **options)


def read_columns(first_index=None, **columns):
    return read_frame(columns, first_index=first_index)


def get_word_pairs(stimuli, version=""):
    """Return each result row's previous word and word."""
    words = [*stimuli.spans.word, None]
    previous = [*stimuli.spans.previous, -1]
    return [(words[previous[index]], words[index]) for index in stimuli.span_indices[version]]


def make_word_rows(names, *readings):
    """Return a row for each word of `readings`: values for the columns `names`, then a text."""
    rows = [
        (*labels, number, word)
        for *labels, text in readings
        for number, word in enumerate(text.split(), start=1)
    ]
    return pd.DataFrame(rows, columns=[*names.split(), "word_index", "word"])


with_and_without_index = pytest.mark.parametrize("dropped_columns", [[], ["word_index"]])


def test_text_rows_expand_to_one_row_per_word():
    stimuli = read_columns(Text=["a b", "c", "a b"], group=[1, 2, 3])
    assert get_word_pairs(stimuli) == [
        (None, "a"),
        ("a", "b"),
        (None, "c"),
        (None, "a"),
        ("a", "b"),
    ]
    assert stimuli.table.group.iloc[stimuli.row_indices].tolist() == [1, 1, 2, 3, 3]
    assert len(stimuli.texts) == 2


@pytest.mark.parametrize(
    ("sentence", "target", "expected"),
    [
        ("The party had art, too", "art", ("had", "art")),
        ("I can't, but you can", "can", ("you", "can")),
        ("The cat saw the dog", "the", ("saw", "the")),
        ("Cats sleep", "cats", (None, "Cats")),
        ("Some sun-dried 'fruit'", "dried", ("Some", "dried")),
        ("Some sun-dried 'fruit'", "fruit", ("sun-dried", "fruit")),
        ("It is up to you", "up to", ("is", "up to")),
        ("The dog's bone", "dog", ("The", "dog")),
        ("佢哋搭車", "搭", (None, "搭")),
        ("Voici l'homme", "homme", ("Voici", "homme")),
        ("He wasn’t home", "wasn't", ("He", "wasn’t")),
        (unicodedata.normalize("NFD", "Un café noir"), "café", ("Un", "cafe\u0301")),
        ("The ban\xaddage held", "bandage", ("The", "ban\xaddage")),
    ],
)
def test_target_matches_at_word_boundaries(sentence, target, expected):
    assert get_word_pairs(read_columns(SENTENCE=[sentence], Target=[target])) == [expected]


def test_irregular_whitespace_does_not_shift_target():
    text = "  a\xa0 sun-dried \t fig, too "
    for columns in ({"target": ["dried", "fig"]}, {"start": [9, 15], "end": [15, 20]}):
        stimuli = read_columns(sentence=[text] * 2, **columns)
        assert get_word_pairs(stimuli) == [("a", "dried"), ("sun-dried", "fig")]


def test_word_indices_and_offsets_locate_target():
    text = ["a dog saw a dog, twice"] * 2
    expected = [("a", "dog"), ("a", "dog")]
    for columns in (
        {"word_index": [2, 5]},
        {"word_index": [1, 4]},
        {"start": [2, 12], "end": [5, 15]},
    ):
        stimuli = read_columns(sentence=text, target=["dog"] * 2, **columns)
        assert get_word_pairs(stimuli) == expected
        assert stimuli.spans.start[stimuli.span_indices[""]].tolist() == [2, 12]
    assert get_word_pairs(read_columns(sentence=text, word_index=[0, 4])) == [
        (None, "a"),
        ("a", "dog,"),
    ]
    assert get_word_pairs(read_columns(1, sentence=text, word_index=[2, 2])) == expected


def test_word_rows_are_deduplicated_across_participants_in_any_order():
    rows = pd.DataFrame(
        [
            (p, s, n + 1, w)
            for p in "xy"
            for s, t in enumerate(["a b c", "d e"])
            for n, w in enumerate(t.split())
        ],
        columns=["Subject", "Sentence ID", "word_index", "word"],
    )
    previous_words = dict(zip("abcde", [None, "a", "b", None, "d"], strict=True))
    shuffled = rows.drop(1).sample(frac=1, random_state=0)
    for table in (
        rows,
        rows.drop(columns="word_index"),
        shuffled,
        shuffled.drop(columns="Subject"),
    ):
        stimuli = read_columns(**table.to_dict("list"))
        assert sorted(stimuli.texts) == ["a b c", "d e"]
        assert get_word_pairs(stimuli) == [(previous_words[word], word) for word in table.word]


def test_numeric_sentence_column_is_sentence_id():
    assert read_columns(sentence=["1", "1", "2"], word=list("abc")).texts == ["a b", "c"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sentence": ["an art", "a party"], "target": ["art"] * 2}, "Row 3: 'art' is not a whole"),
        ({"sentence": ["a dog saw a dog"], "target": ["dog"]}, "Row 2: 'dog' occurs 2.*word_index"),
        ({"sentence": ["a b c"], "word_index": [2]}, "first_index"),
        ({"sentence": ["a b c"], "word_index": [9]}, "Row 2: there is no word 9"),
        ({"sentence": ["a dog"], "target": ["dog"], "start": [2], "end": [4]}, "one past the last"),
        ({"sentence": ["佢 搭 車", "佢哋搭車" * 6]}, "Row 3: it is not split"),
        ({"target": list("bd"), "item": [1, 2]}, "no context"),
        ({"stimulus": ["a b", "c d"], "target": list("bd"), "item": [1, 2]}, "column='stimulus'"),
        ({"sentence": ["a", None]}, "Row 3: there is no text"),
        ({"sentence": ["我今天去学校。"]}, "not split into words"),
        ({"frame": ["a ___ b ___"], "target": ["c"]}, "more than one blank"),
        ({"sentence": ["a"], "text": ["b"]}, "Both sentence and text.*text_column"),
        ({"word": ["a"], "rt": [1]}, "It has: word, rt"),
        ({"word": list("abab"), "item": [1] * 4}, "repeats"),
        ({"word": list("aabb"), "item": [1] * 4}, "repeats"),
        (
            {"word": list("abac"), "item": [1] * 4, "subject": list("xxyy")},
            "row 5 has 'c' where row 3",
        ),
        ({"word": list("ac"), "item": [1, 1], "word_index": [1, 3]}, "Row 3.*lacks the word"),
        (
            {"word": list("abd"), "item": [1, 1, 2], "word_index": [1, 2, 2]},
            "Row 4.*lacks the word",
        ),
    ],
)
def test_ambiguous_table_raises_user_error(columns, message):
    with pytest.raises(UserError, match=message):
        read_columns(**columns)


@with_and_without_index
def test_each_condition_of_an_item_is_a_separate_text(dropped_columns):
    versions = ["She drank some tea", "She drank some ink", "He read a book", "He ate a book"]
    readings = zip([1, 1, 2, 2], "abab", versions, strict=True)
    assert (
        read_frame(make_word_rows("item condition", *readings).drop(columns=dropped_columns)).texts
        == versions
    )


@with_and_without_index
def test_word_level_condition_does_not_split_text(dropped_columns):
    rows = make_word_rows("item", (1, "She drank some ink today"), (2, "He ate a book there"))
    rows["condition"] = ["filler", "filler", "filler", "target", "spill"] * 2
    assert read_frame(rows.drop(columns=dropped_columns)).texts == [
        "She drank some ink today",
        "He ate a book there",
    ]


@with_and_without_index
def test_sentence_ids_are_scoped_by_story(dropped_columns):
    texts = ["Rain fell hard.", "We stayed in.", "Cats sleep a lot.", "Dogs do not."]
    rows = make_word_rows("story sentence_id", *zip("aabb", [1, 2, 1, 2], texts, strict=True))
    assert read_frame(rows.drop(columns=dropped_columns)).texts == texts


def test_unassigned_participant_column_raises_without_indices():
    rows = make_word_rows(
        "who sentence_id", ("x", 1, "The old dog slept"), ("y", 1, "The old dog slept")
    )
    rows = rows.drop(5)
    assert read_frame(rows).texts == ["The old dog slept"]
    with pytest.raises(UserError, match=r"Where who changes.*participant_column"):
        read_frame(rows.drop(columns="word_index"))


@pytest.mark.parametrize(
    ("rows", "text", "language"),
    [
        (
            "The baker did n't sell the loaf , sadly .",
            "The baker didn't sell the loaf, sadly.",
            "en",
        ),
        ('He said " no " ( twice ) .', 'He said "no" (twice).', "en"),
        ("The dogs ' bowl cost $ 5 .", "The dogs' bowl cost $5.", "en"),
        ("A well- known pre- and post-test", "A well-known pre- and post-test", "en"),
        ("Voici l' homme !", "Voici l'homme !", "fr"),
        ("Hij werkt 's avonds .", "Hij werkt 's avonds.", "nl"),
    ],
)
def test_word_rows_are_detokenized(rows, text, language):
    stimuli = read_frame(make_word_rows("item", (1, rows)), language=language)
    assert stimuli.texts == [text]
    assert [word for _, word in get_word_pairs(stimuli)] == rows.split()


def test_punctuation_rows_have_no_position_and_are_skipped_as_previous_word():
    spans = read_frame(make_word_rows("item", (1, "Yes , it fell . Then Mr. Li left"))).spans
    assert spans.position_in_sentence.fillna(0).tolist() == [1, 0, 2, 3, 0, 1, 2, 3, 4]
    assert spans.word[spans.ends_sentence == 1].tolist() == ["fell", "left"]
    assert spans.word[spans.previous[2]] == "Yes"


def test_data_viewer_report_with_per_participant_trial_order_is_read(tmp_path):
    texts = ["The cat sat.", "A dog ran off.", "Birds sing."]
    orders = {"s1": [0, 1, 2], "s2": [2, 0, 1]}
    readings = [(s, t + 1, texts[n]) for s, order in orders.items() for t, n in enumerate(order)]
    rows = make_word_rows("RECORDING_SESSION_LABEL TRIAL_INDEX", *readings)
    rows = rows.rename(columns={"word_index": "IA_ID", "word": "IA_LABEL"}).assign(
        IA_DWELL_TIME="."
    )
    rows.to_csv(tmp_path / "report.xls", sep="\t", index=False, encoding="utf-16")
    stimuli = read_stimuli(tmp_path / "report.xls")
    assert stimuli.texts == texts
    assert [word for _, word in get_word_pairs(stimuli)] == rows.IA_LABEL.tolist()


def test_context_is_prepended_and_not_scored():
    table = {"context": ["It rained. ", ""], "sentence": ["We left", "We left"]}
    stimuli = read_frame(table)
    assert stimuli.texts == ["It rained. We left", "We left"]
    spans = stimuli.spans.iloc[stimuli.span_indices[""]]
    assert [stimuli.texts[s.text_id][s.start : s.end] for s in spans.itertuples()] == [
        "We",
        "left",
    ] * 2


@pytest.mark.parametrize(
    ("column", "frame", "text"),
    [
        ("frame", "She drank a cup of", "She drank a cup of tea"),
        ("frame", "She drank a cup of ...", "She drank a cup of tea"),
        (
            "context",
            "The tea was cold, so she made more ",
            "The tea was cold, so she made more tea",
        ),
        ("sentence", "A cup of ____, please.", "A cup of tea, please."),
    ],
)
def test_target_is_inserted_into_frame(column, frame, text):
    stimuli = read_frame({column: [frame], "target": ["tea"]})
    assert stimuli.texts == [text]
    assert stimuli.spans.start[stimuli.span_indices[""][0]] == text.rindex("tea")


def test_long_and_wide_region_layouts_give_same_texts():
    regions = [["The old man", "", "slept."], ["The old man", "who sang", "slept."]]
    texts = ["The old man slept.", "The old man who sang slept."]
    rows = [
        (1, c, n + 1, r)
        for c, cells in zip("ab", regions, strict=True)
        for n, r in enumerate(cells)
    ]
    long = read_frame(pd.DataFrame(rows, columns=["item", "condition", "region", "text"]))
    assert long.texts == texts
    assert long.notes[""].tolist() == ["", "empty", "", "", "", ""]
    assert get_word_pairs(long)[2] == ("The old man", "slept.")
    wide = read_frame(pd.DataFrame(regions, columns=["Region 1", "Region 2", "Region 3"]))
    assert wide.texts == texts
    assert get_word_pairs(wide, "_Region 3") == [("The old man", "slept."), ("who sang", "slept.")]


def test_unspaced_script_words_are_separate_segments():
    for table in (make_word_rows("item", (1, "佢哋 搭 車 。")), {"sentence": ["佢哋 搭 車 。"]}):
        stimuli = read_frame(table, language="yue")
        assert stimuli.texts == [("佢哋", "搭", "車", "。")]
        assert stimuli.spans.start.tolist() == [0, 2, 3, 4]


def test_row_errors_are_reported_together_or_skipped():
    table = {"sentence": ["a cat", "a dog", "", "a a"], "target": ["cat", "cow", "x", "a"]}
    with pytest.raises(UserError, match=r"(?s)Row 3: 'cow'.*Row 4: there.*Row 5: 'a'.*skip_bad"):
        read_frame(table)
    stimuli = read_frame(table, skip_bad_rows=True)
    assert (stimuli.span_indices[""] >= 0).tolist() == [True, False, False, False]
    assert (stimuli.notes[""] != "").tolist() == [False, True, True, True]


@pytest.mark.parametrize("seed", range(15))
def test_random_experiment_round_trips_its_texts(seed):
    rng, words = (
        np.random.default_rng(seed),
        ["the", "a", "dog", "cat", "saw", "ran", "old", "it", "very", "home"],
    )
    texts = {
        (item, condition): " ".join(["Then", *rng.choice(words, rng.integers(2, 8))])
        for item in range(6)
        for condition in "ab"
    }
    trials = [(p, item, "ab"[(p + item) % 2]) for p in range(4) for item in rng.permutation(6)]
    rows = make_word_rows(
        "subject item condition", *[(*trial, texts[trial[1:]]) for trial in trials]
    )
    rows = rows.drop(rng.choice(len(rows), 1)).sample(frac=1, random_state=seed)
    stimuli = read_frame(rows)
    spans = stimuli.spans.iloc[stimuli.span_indices[""]]
    assert [stimuli.texts[n] for n in spans.text_id] == [
        texts[key] for key in zip(rows["item"], rows.condition, strict=True)
    ]
    assert spans.position_in_text.tolist() == rows.word_index.tolist()


def test_frequency_list_language_mismatch_is_detected():
    dutch = pd.Series(
        [
            "de",
            "kat",
            "zit",
            "op",
            "de",
            "mat",
            "en",
            "hij",
            "kijkt",
            "naar",
            "het",
            "huis",
            "van",
            "een",
            "vriend",
        ]
    )
    assert find_language_mismatch(dutch, "nl") == ""
    assert "'nl', not 'en'" in find_language_mismatch(dutch, "en")
    assert "no frequency list" in find_language_mismatch(dutch, "sw")


def test_zipf_frequencies_order_common_rare_and_unlisted_words():
    english = get_zipf_frequencies(pd.Series(["The", "dog,", "xqzzv"]), "en")
    assert english[0] > 7 > english[1] > 4 > english[2] == 0
    cantonese = get_zipf_frequencies(pd.Series(["佢", "機票。", "xqzzv"]), "yue")
    assert cantonese[0] > cantonese[1] > cantonese[2] == 0
