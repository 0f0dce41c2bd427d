import os
import subprocess
import sys

PROBE = """
import logging
import numpy as np
logging.basicConfig(level=logging.INFO)
from sparsebeam_cli.solvers.fused.products import row_norms
print(row_norms(np.array([[3.0, 4.0]]))[0])
"""


def probe(**environment):
    command = [sys.executable, "-c", PROBE]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.stdout == "5.0\n", done.stderr
    return done.stderr.count("Compiling")


def test_compiling_is_announced_once_and_only_when_it_happens(tmp_path):
    assert [probe(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == [1, 0]


def test_it_works_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    announcements = probe(
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert announcements == 1
