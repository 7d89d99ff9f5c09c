"""`./run gpu`, on the simulator: its report, and tests that fault, crash, hang or lack memory."""

import getpass
import os
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

import check_gpu
from gpu_check import pool, report, stages
from gpu_check.results import Result, Verdict

from ..cuda.simulation import ROOT, SIMULATOR

pytestmark = pytest.mark.backend("cpu")

PRELUDE = """
import os, pathlib, signal, subprocess, sys, time
import pytest
import taichi_lite as ti

def launch(index):
    ti.init(arch=ti.cuda)
    x = ti.field(ti.i32, 4)

    @ti.kernel
    def write(i: int):
        x[i] = 1

    write(index)
    return x
"""


@pytest.fixture
def simulator(monkeypatch):
    if not (SIMULATOR / "libcuda.so.1").exists():
        pytest.skip("the simulator is not built")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{SIMULATOR}:{os.environ.get('LD_LIBRARY_PATH', '')}")


@pytest.fixture
def run_stage(simulator, tmp_path):
    """Runs a stage in a project whose one file of tests has this source."""

    def run(source, stage=None, seconds=600, stop=None, **changes):
        (tmp_path / "tests/python").mkdir(parents=True, exist_ok=True)
        (tmp_path / "tests/python/test_it.py").write_text(PRELUDE + textwrap.dedent(source))
        options = {"toolkit": None, "processes": 1, "test_seconds": 300, "pytest_arguments": []}
        setting = stages.Setting(
            tmp_path, tmp_path, stop=stop or threading.Event(), **options | changes
        )
        stage = stage or stages.Tests("some", 1, ["test_*.py"])
        return stage.run(setting, time.monotonic() + seconds)

    return run


def outcomes(result):
    return {test.rpartition("::test_")[2]: v.outcome for test, v in result.verdicts.items()}


def reason(result, name):
    return result.verdicts[f"tests/python/test_it.py::test_{name}"].reason


def test_each_file_of_tests_is_in_exactly_one_stage():
    plain = [stage for stage in check_gpu.STAGES if type(stage) is stages.Tests]
    files = [file for stage in plain for file in stage.files(ROOT)]
    assert sorted(files) == sorted((ROOT / "tests/python").rglob("test_*.py"))
    patterns = check_gpu.SPARSE + check_gpu.SANITIZED
    assert [p for p in patterns if not any((ROOT / "tests/python").glob(p))] == []


def test_every_file_gets_a_turn_before_any_gets_a_second():
    tests = [
        f"{file}::{n}" for file, count in [("a", 45), ("b", 1), ("c", 21)] for n in range(count)
    ]
    batches = pool.batches_of(tests)
    assert [batch[0] for batch in batches] == ["a::0", "b::0", "c::0", "a::20", "c::20", "a::40"]
    assert sorted(test for batch in batches for test in batch) == sorted(tests)


def test_a_fault_or_a_crash_fails_only_its_own_test(run_stage):
    result = run_stage("""
        def test_fault(): launch(2**28).to_numpy()
        def test_after_fault(): assert launch(1)[1] == 1
        def test_unseen_fault(): launch(2**28)
        def test_crash(): os.kill(os.getpid(), signal.SIGKILL)
        def test_wrong(): assert launch(1)[1] == 2
        def test_program(): subprocess.run([sys.executable, "-c", "1 / 0"], check=True)
        def test_skip(): pytest.skip("it rains")
        def test_last(): assert launch(3)[3] == 1
    """)
    failed = dict.fromkeys(["fault", "unseen_fault", "crash", "wrong", "program"], "failed")
    assert outcomes(result) == failed | {
        "after_fault": "passed",
        "last": "passed",
        "skip": "skipped",
    }
    assert "ILLEGAL_ADDRESS" in reason(result, "fault")
    assert "ILLEGAL_ADDRESS" in reason(result, "unseen_fault")
    assert reason(result, "crash") == "its process died of SIGKILL"
    assert reason(result, "wrong") == "assert 1 == 2"
    assert reason(result, "program") == "ZeroDivisionError: division by zero"
    assert reason(result, "skip") == "it rains"
    assert not result.not_run


def test_a_test_may_still_fall_back_to_the_cpu(run_stage):
    source = (
        'def test_it(): os.environ.pop("TI_ARCH"); pytest.warns(UserWarning, ti.init, ti.metal)'
    )
    assert outcomes(run_stage(source)) == {"it": "passed"}


def test_a_test_that_hangs_is_stopped_and_the_next_one_runs(run_stage):
    result = run_stage("def test_hang(): time.sleep(1e6)\ndef test_next(): pass", test_seconds=4)
    assert outcomes(result) == {"hang": "failed", "next": "passed"}
    assert "hung" in reason(result, "hang")


def test_a_test_that_lacks_memory_runs_again_alone_and_no_other_failure_does(run_stage):
    source = """
        def fail_once(error):
            mark = pathlib.Path(error.__name__)
            if not mark.exists():
                mark.touch()
                raise error

        def test_starved(): fail_once(MemoryError)
        def test_racy(): fail_once(ValueError)
        def test_greedy(): raise MemoryError
    """
    result = run_stage(source, processes=2)
    assert outcomes(result) == {"starved": "passed", "racy": "failed", "greedy": "failed"}
    assert "1 lacked memory" in report.summary_of(result)


def test_a_stage_that_is_interrupted_counts_what_did_not_run(run_stage, tmp_path):
    class Stop(threading.Event):
        def is_set(self):
            return (tmp_path / "waiting").exists()

    source = """
        def test_first(): pass
        def test_slow(): time.sleep(1); pathlib.Path("waiting").touch(); time.sleep(1e6)
        def test_last(): pass
    """
    result = run_stage(source, stop=Stop())
    assert [test.partition("::")[2] for test in result.not_run][-2:] == ["test_slow", "test_last"]
    assert len(result.not_run) + len(result.verdicts) == 3
    assert re.match(r"CUT SHORT .* not run; cut short: interrupted", report.summary_of(result))


@pytest.mark.parametrize("stage", [None, stages.Program("slow", 1, ["-c", "while True: pass"])])
def test_a_stage_with_no_time_does_not_pass(run_stage, stage):
    result = run_stage("def test_one(): time.sleep(1e6)", stage, seconds=0.01)
    assert report.status_of([result]) == "CUT SHORT"


def test_a_file_that_does_not_import_and_a_bad_option_are_failures(run_stage):
    (verdict,) = run_stage("import no_such_module").with_outcome("failed")
    assert verdict.reason == "ModuleNotFoundError: No module named 'no_such_module'"
    (problem,) = run_stage("def test_one(): pass", pytest_arguments=["--nonsense"]).problems
    assert "--nonsense" in problem


def test_what_the_sanitizer_finds_fails_the_stage(run_stage, tmp_path, monkeypatch):
    memcheck = stages.Memcheck("memcheck", 1, ["test_*.py"])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not installed" in run_stage("", memcheck).skipped_because
    (tmp_path / "compute-sanitizer").write_text("""#!/bin/sh
        while [ "${1#--}" != "$1" ]; do shift 2; done
        "$@"
        echo "========= Invalid __global__ read of size 4 bytes"
        echo "=========     at axpy+0x70"
        exit 86
    """)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    result = run_stage("def test_one(): pass", memcheck)
    assert outcomes(result) == {"one": "passed"}
    assert "Invalid __global__ read of size 4 bytes at axpy+0x70" in result.problems


def test_a_programs_output_is_reported_and_its_status_counts(run_stage):
    result = run_stage("", stages.Program("times", 1, ["-c", "print('triad 1.5'); exit(1)"]))
    assert result.failed
    assert "## Times\ntriad 1.5\n" in report.render({}, {"times": result}, ROOT)
    assert run_stage("", stages.Program("times", 1, [], needs=["no-such-compiler"])).skipped_because


def test_the_report_names_no_user_host_or_private_folder(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "engine.example.org")
    monkeypatch.setenv("HOME", "/people/lovelace")
    text = "ada@engine engine.example.org /people/lovelace/a /home/babbage/b /tmp/pytest-of-ada/c"
    text += " /people/lovelace/secret/tests/d.py adapts"
    verdicts = {"t": Verdict("t", "failed", text), "s": Verdict("s", "skipped", text)}
    result = Result(verdicts, problems=[text], output=text)
    printed = report.render({"Variables": text}, {"all": result}, Path("/people/lovelace/secret"))
    assert not re.search(r"ada\b|engine|example|lovelace|babbage|secret", printed)
    assert printed.count(" ./tests/d.py adapts") == 5


def check(logs, *arguments):
    command = [sys.executable, check_gpu.__file__, "--logs", logs, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_reports_the_machine_and_each_stage(simulator, tmp_path):
    selection = ["--stage", "backend", "--processes", "1", "-k", "keep_their_own_arguments"]
    done = check(tmp_path, *selection)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == (tmp_path / "report.md").read_text()
    for line in (
        r"GPU +PTX simulator \(sm_\d+\), \d\.\d of 4\.0 GiB free",
        r"Driver .* for CUDA 13\.0",
        r"taichi_lite +\d+\.\d+\.\d+\b.* of ",
        r"CuPy ",
        r"backend +passed +\d+ s  1 passed, .*\d+ deselected",
        r"sparse +skipped: not chosen",
    ):
        assert re.search(f"^{line}", done.stdout, re.MULTILINE), line
    assert "keep_their_own_arguments PASSED" in (tmp_path / "backend-1.log").read_text()


def test_a_machine_with_no_gpu_gets_a_report_too(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("PTX_SIMULATOR_DEVICES", "0")
    done = check(tmp_path)
    assert done.returncode == 1
    assert re.search(r"^GPU +unusable: .*\nDriver .* CUDA 13\.0", done.stdout, re.MULTILINE)
