import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")],
)
def test_import_sets_gomp_spincount_by_default(variables, expected):
    environment = {
        k: v for k, v in os.environ.items() if k not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")
    }
    script = "import helpers, os; print(os.getenv('GOMP_SPINCOUNT'))"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], env=environment | variables, text=True
        )
        == f"{expected}\n"
    )
