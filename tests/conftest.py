import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets. Tests that ask for it are skipped without INDEFOPT_DATA."""
    folder = os.environ.get("INDEFOPT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("INDEFOPT_DATA does not name a folder")
    return Path(folder)
