import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public datasets."""
    if "PIXMILL_DATA" not in os.environ:
        pytest.skip("PIXMILL_DATA does not name a folder of real data")
    return Path(os.environ["PIXMILL_DATA"]).resolve()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Keeps tests out of the user's own cache."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(6).hex()}"
    monkeypatch.setenv("PIXMILL_CACHE", str(folder))
    return folder


@pytest.fixture
def cli():
    """Runs the command line as a user would, and gives the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "pixmill", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run
