"""Each test gets a copy of the library, and so a driver that no other test has touched."""

import os
import shutil
from pathlib import Path

import pytest
from simulated_device import SimulatedDevice

BUILT = Path(__file__).parents[2] / "build/tests/simulator/libcuda.so.1"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """The driver before cuInit."""
    library = shutil.copy(os.environ.get("SIMULATOR_UNDER_TEST", BUILT), tmp_path / "simulator.so")
    for name in list(os.environ):
        if name.startswith("PTX_SIMULATOR_"):
            monkeypatch.delenv(name)
    yield SimulatedDevice(library)
    os.remove(library)


@pytest.fixture
def device(driver):
    """The driver with a current context."""
    return driver.start()
