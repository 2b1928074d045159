"""Benchmark token counting against NLTK's tokeniser and FreqDist, on the same tokens."""

import tempfile
import unicodedata
from functools import partial
from pathlib import Path

from common import Report, time_call
from nltk import FreqDist
from nltk.tokenize import WhitespaceTokenizer

from improbable_book.datasets.corpora import load_corpus
from improbable_book.stats.counting import count_tokens


def count_with_nltk(path, unit, punctuation):
    """Return NLTK's counts of each `unit` in the file `path`, stripped of `punctuation`."""
    text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8")).lower()
    tokens = WhitespaceTokenizer().tokenize(text)
    tokens = tokens if unit == "words" else "".join(tokens)
    return FreqDist(filter(None, (token.strip(punctuation) for token in tokens)))


def count_with_helpers(path, unit):
    """Return this library's counts of each `unit` in the file `path`."""
    return count_tokens(load_corpus(str(path)), unit)


if __name__ == "__main__":
    report = Report("counting", "nltk")
    cases = [("moby_dick", "words", 1), ("moby_dick", "words", 20), ("hkcancor", "characters", 10)]
    with tempfile.TemporaryDirectory() as directory:
        for corpus, unit, copy_count in cases:
            text, path = "".join(load_corpus(corpus)), Path(directory) / "text.txt"
            path.write_text(f"{text}\n" * copy_count, encoding="utf-8")
            punctuation = "".join(c for c in set(text) if unicodedata.category(c).startswith("P"))
            baseline_seconds, expected = time_call(
                partial(count_with_nltk, path, unit, punctuation), 2
            )
            seconds, actual = time_call(partial(count_with_helpers, path, unit), 2)
            assert actual.to_dict() == dict(expected)
            workload = f"{unit} of {corpus}, repeated to {path.stat().st_size / 1e6:.0f} MB"
            report.add_row(workload, "NLTK", baseline_seconds, seconds, "equal counts")
