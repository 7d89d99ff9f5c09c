"""Every test starts from a fresh runtime on the backend named by TI_ARCH (default: cpu)."""

import os

import pytest

import cuda_toolkit as toolkit
import taichi_lite as ti

SCHEDULES = {
    "one_lane-one_thread": {"cpu_lanes": 1, "cpu_max_num_threads": 1},
    "one_lane-threads": {"cpu_lanes": 1, "cpu_max_num_threads": 4},
    "full_width-one_thread": {"cpu_lanes": 0, "cpu_max_num_threads": 1},
    "full_width-threads": {"cpu_lanes": 0, "cpu_max_num_threads": 4},
}


def selected_arch():
    return getattr(ti, os.environ.get("TI_ARCH", "cpu"))


def pytest_itemcollected(item):
    """Marks the tests that `./run test` runs again in an environment with PyTorch."""
    code = getattr(getattr(item, "function", None), "__code__", None)
    if "torch" in item.nodeid or "torch" in getattr(code, "co_consts", ()):
        item.add_marker("torch")


def pytest_collection_modifyitems(config, items):
    """Leaves out the tests that `@pytest.mark.backend` keeps for another backend."""
    kept, others = [], []
    for item in items:
        marker = item.get_closest_marker("backend")
        applies = marker is None or getattr(ti, marker.args[0]) == selected_arch()
        (kept if applies else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def private_cache_folder(tmp_path_factory):
    """Keeps the programs that tests start out of the user's kernel cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cuda_toolkit():
    """The folder that holds bin/ptxas and include/cuda.h."""
    return toolkit.find() or pytest.skip("needs ptxas and cuda.h")


@pytest.fixture
def arch():
    return selected_arch()


# Lanes and threads are choices of the CPU backend, so any other runs the body once.
@pytest.fixture(params=list(SCHEDULES) if selected_arch() == ti.cpu else ["full_width-threads"])
def schedule(request):
    """Runs the test with one lane and with full width, on one thread and on several."""
    return SCHEDULES[request.param]


@pytest.fixture
def init(request, arch):
    """Starts a new runtime as the test's first one was started, with these options on top."""
    options = {"arch": arch, "enable_fallback": False, "offline_cache": False}
    if "schedule" in request.fixturenames:
        options |= request.getfixturevalue("schedule")
    for marker in reversed(list(request.node.iter_markers("init"))):
        options |= marker.kwargs
    return lambda **changes: ti.init(**(options | changes))


@pytest.fixture(autouse=True)
def runtime(init):
    """`@pytest.mark.init(debug=True)` on a test, class or module adds options to `ti.init`."""
    init()
    yield
    ti.reset()
