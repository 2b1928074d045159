import os
import tracemalloc
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import files
from helpers.errors import UserError
from helpers.text import normalise_text
from improbable_book.datasets import corpora
from improbable_book.datasets.corpora import load_corpus, load_sample_text
from improbable_book.stats.counting import (
    compute_coverage,
    count_tokens,
    find_vocabulary_size,
    infer_token_unit,
    rank_types,
    tokenise_text,
)

TEXT = st.text(
    st.sampled_from("aAe\u0302\u0323佢𨋢\u1112\u1161\u11ab.“'$— \n\xa0\x1f\xad"), max_size=40
)


def tokenise_naively(text, unit):
    def get_major_category(character):
        return unicodedata.category(character)[0]

    tokens = []
    for raw_token in normalise_text(text).lower().replace("—", " ").split():
        if unit == "words":
            tokens.append(
                raw_token.strip("".join(c for c in raw_token if get_major_category(c) == "P"))
            )
            continue
        clusters = []
        for character in raw_token:
            clusters.append(
                clusters.pop() + character
                if clusters and get_major_category(character) == "M"
                else character
            )
        tokens += [cluster for cluster in clusters if get_major_category(cluster[0]) not in "PM"]
    return [token for token in tokens if token]


@pytest.mark.parametrize("unit", ["words", "characters"])
@given(TEXT, st.integers(1, 9))
def test_tokens_and_counts_match_reference_for_any_chunk_size(unit, text, chunk_size):
    text += " a"
    chunks = [text[start : start + chunk_size] for start in range(0, len(text), chunk_size)]
    assert tokenise_text(chunks, unit) == tokenise_naively(text, unit)
    assert count_tokens(chunks, unit).to_dict() == Counter(tokenise_naively(text, unit))


@given(st.lists(st.integers(0, 12).map(str), min_size=1), st.integers(1, 15))
def test_coverage_is_monotonic_and_type_oov_is_at_least_token_oov(tokens, vocabulary_size):
    smaller, larger = (
        compute_coverage(rank_types(tokens), k) for k in (vocabulary_size, vocabulary_size + 1)
    )
    assert smaller["type_oov"] >= smaller["token_oov"]
    assert larger["token_coverage"] >= smaller["token_coverage"]
    assert (smaller["token_coverage"] >= 0.5) == (vocabulary_size >= smaller["size_for_half"])


def test_coverage_matches_expected_values_for_check_passage():
    # The passage is third-party text, so it is not committed. It is in the mirror's parent.
    mirror = Path(os.environ.get("IMPROBABLE_MIRROR", "absent"))
    if not (path := mirror.parent / "checks" / "zipf_passage.vi.txt").exists():
        pytest.skip("needs the check passage")
    counts = count_tokens(load_corpus(str(path)))
    actual = compute_coverage(counts, 20)
    assert [actual[key] for key in ("tokens", "types", "hapaxes", "size_for_half")] == [
        225,
        114,
        70,
        23,
    ]
    assert counts.iloc[0] == 15
    proportions = [
        actual["token_coverage"],
        actual["type_oov"],
        compute_coverage(counts, 50)["token_coverage"],
    ]
    assert [round(100 * proportion, 1) for proportion in proportions] == [47.1, 82.5, 71.6]


@pytest.mark.parametrize("unit", ["words", "characters"])
def test_counts_are_invariant_to_unicode_decomposition(unit):
    text = load_sample_text("vietnamese")
    assert count_tokens(unicodedata.normalize("NFD", text), unit).equals(count_tokens(text, unit))


def test_counting_splits_on_dashes_and_normalises_apostrophes():
    text = "Wait—no, wait--no–well-known don’t don't do\xadn't"
    assert count_tokens(text).to_dict() == {"don't": 3, "no": 2, "wait": 2, "well-known": 1}


def test_tokenisation_keeps_combining_marks_with_base_characters():
    assert tokenise_text("हिंदी, (भाषा)") == ["हिंदी", "भाषा"]
    assert tokenise_text("हिंदी x\u0301.", "characters") == ["हिं", "दी", "x\u0301"]


def test_inferred_unit_is_characters_only_for_unsegmented_text():
    texts = [
        load_sample_text("cantonese"),
        load_corpus("hkcancor"),
        load_sample_text("vietnamese"),
        "",
    ]
    assert list(map(infer_token_unit, texts)) == ["characters", "words", "words", "words"]


def test_vocabulary_size_is_none_for_unreachable_coverage():
    assert [
        find_vocabulary_size([0.5, 0.3], target_coverage, total=1)
        for target_coverage in (0.5, 0.8, 0.9)
    ] == [1, 2, None]


def test_read_corpus_recurses_into_directory_and_skips_system_files(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.txt").write_bytes("\ufeffOne\r\ntwo".encode())
    (tmp_path / "inner" / "b.TXT").write_text("two")
    for system_file in (".DS_Store", "Thumbs.db", "inner/desktop.ini", "~$a.docx"):
        (tmp_path / system_file).write_bytes(b"\0\1")
    assert count_tokens(load_corpus(str(tmp_path))).to_dict() == {"two": 2, "one": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b" ... \n", "empty"),
        (b"PK\3\4\0\0", "binary"),
        ("café".encode("cp1252"), "set encoding"),
        ("café".encode("utf-16-le"), "set encoding"),
        (b"a" * 3_000_000, "without a space"),
    ],
    ids=range(6),
)
def test_counting_invalid_file_raises_user_error(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(UserError, match=message):
        count_tokens(load_corpus(str(tmp_path / "text")))


def test_read_corpus_decodes_other_encodings_and_rejects_unknown_name(tmp_path):
    (tmp_path / "text").write_text("Café café", encoding="utf-16")
    assert count_tokens(load_corpus(str(tmp_path / "text"))).to_dict() == {"café": 2}
    (tmp_path / "text").write_text("Café café", encoding="cp1252")
    assert count_tokens(load_corpus(str(tmp_path / "text"), "cp1252")).to_dict() == {"café": 2}
    with pytest.raises(UserError, match="one of passage"):
        count_tokens(load_corpus("mobydick"))


@pytest.mark.parametrize(("language", "unit"), [("english", "words"), ("cantonese", "characters")])
def test_counting_peak_memory_is_independent_of_text_length(tmp_path, monkeypatch, language, unit):
    monkeypatch.setattr(files, "READ_BLOCK_SIZE", 10_000)
    peaks = []
    for copy_count in (200, 2000):
        (tmp_path / "text").write_text(load_sample_text(language) * copy_count, encoding="utf-8")
        tracemalloc.start()
        count_tokens(load_corpus(str(tmp_path / "text")), unit)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.reference
def test_downloaded_corpora_contain_expected_words():
    counts = count_tokens(load_corpus("moby_dick"))
    assert counts["whale"] > 500
    assert counts.get("gutenberg", 0) < 3
    assert "chủ tịch" in corpora.load_vietnamese_words()
