"""Reading a user's precomputed measures for MCFIX."""

import numpy as np
import pytest

from helpers.errors import UserError
from improbable_book.datasets.user_measures import load_user_measures


def write_and_read(tmp_path, text):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    return load_user_measures(str(tmp_path / "in.csv"), [0, 1])


@pytest.mark.parametrize(
    "text",
    [
        "nr_row,lexical_surprisal\n0,1.5\n1,\n2,3\n",
        "\ufeffMy measures\n\nNR row;Lexical Surprisal;word\n2;3;c\n\n1;NA;b\n0;1,5;a\n",
        "nr_row\tpos_surprisal\tlexical-surprisal\n0.0\t\t1.5\n1.0\t\tnan\n2.0\t\t3.0\n",
    ],
)
def test_dialects_yield_the_same_measures(tmp_path, text):
    ((name, measures),) = write_and_read(tmp_path, text).items()
    assert (name, list(measures), list(measures.index)) == (
        "Your model",
        ["lexical_surprisal"],
        [0, 1, 2],
    )
    np.testing.assert_equal(measures.lexical_surprisal.to_numpy(), [1.5, np.nan, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nr_row,surprisal\n0,1\n1,2\n", "one or more of lexical_surprisal"),
        ("nr_row,entropy_before\n1,1\n2,2\n", "lacks 1 of .* nr_row 0"),
        ("nr_row,entropy_before\n0,1\n1,2\n1,3\n", "row 4 repeats"),
        ("nr_row,entropy_before\n0,1\n1,2\n,3\n", "row 4 has no integer"),
        ("nr_row,entropy_before\n0,1\n1,2 bits\n", "Row 3: entropy_before is '2 bits'"),
        ("model,nr_row,entropy_before\na,0,1\n,1,2\n", "row 3 has no model"),
        ("model,nr_row,entropy_before\na,0,1\na,1,2\nb,0,\nb,1,\n", "no values for b"),
    ],
)
def test_invalid_file_raises_user_error_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        write_and_read(tmp_path, text)
