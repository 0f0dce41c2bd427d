import os
from pathlib import Path

import pytest

from tests.not_reached import NOT_REACHED

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of measured recordings; docs/validation.md says where they come from."""
    folder = os.environ.get("SPARSEBEAM_REAL_DATA")
    if not folder:
        pytest.skip("SPARSEBEAM_REAL_DATA does not name the folder of measured recordings")
    return Path(folder)


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := NOT_REACHED.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
