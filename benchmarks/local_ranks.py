"""Runs Python under `mpiexec` on this machine alone, for the benchmarks and the tests."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence

# Open MPI's settings for running as root, on more ranks than cores, and without the network.
_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers forbid the others
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def is_available() -> bool:
    return bool(shutil.which("mpiexec") and importlib.util.find_spec("mpi4py"))


def run(
    ranks: int,
    arguments: Sequence[str | os.PathLike[str]],
    variables: Mapping[str, str] | None = None,
    timeout: float = 300,
) -> subprocess.CompletedProcess[str]:
    """Raises `TimeoutExpired` for a job that hangs, after ending it."""
    command = ["mpiexec", "-n", str(ranks), "--bind-to", "none", sys.executable, *arguments]
    with subprocess.Popen(
        command,
        env={**os.environ, **_SETTINGS, **(variables or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            output, errors = job.communicate(timeout=timeout)
        except BaseException:
            job.terminate()  # which, unlike a kill, mpiexec passes on to the ranks
            try:
                job.communicate(timeout=10)
            finally:
                job.kill()
            raise
    return subprocess.CompletedProcess(command, job.returncode, output, errors)
