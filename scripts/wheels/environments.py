"""The conda-forge environments that wheels are built in, so that no container is needed."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLIBC = "2.28"
PLATFORM = f"manylinux_{GLIBC.replace('.', '_')}_x86_64"
TARGET = "x86_64-conda-linux-gnu"
BUILD_TOOLS = (f"sysroot_linux-64={GLIBC}", "cmake", "ninja", "ccache", "nlohmann_json", "xxhash")


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=cwd, env=env, check=True)


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def install(name: str, *packages: str) -> Path:
    """The folder of an environment that has these packages. Later runs reuse it."""
    folder = ROOT / ".conda-wheel" / name
    run(ROOT / "scripts/conda_environment", folder, *packages)
    return folder


@dataclass(frozen=True)
class Toolchain:
    """A compiler that targets an old glibc, with the libraries that were installed beside it."""

    prefix: Path

    def variables(self, source: Path) -> dict[str, str]:
        """The environment variables under which CMake builds `source` with this toolchain alone."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CMAKE_", "LLVM_", "PYTHON")) and not name.endswith("FLAGS")
        }
        return kept | {
            "PATH": f"{self.prefix}/bin{os.pathsep}{os.environ['PATH']}",
            "CC": f"{self.prefix}/bin/{TARGET}-gcc",
            "CXX": f"{self.prefix}/bin/{TARGET}-g++",
            "CMAKE_PREFIX_PATH": str(self.prefix),
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
            "CMAKE_BUILD_PARALLEL_LEVEL": os.environ.get("JOBS", str(os.cpu_count())),
            # With relative paths, each Python's wheel reuses the objects of the first.
            "CCACHE_BASEDIR": str(source.parent.parent),
        }

    def with_old_glibc(self, program: Path) -> list[str | Path]:
        """A command that runs a conda-forge program on the glibc that this toolchain targets."""
        glibc = self.prefix / TARGET / "sysroot/lib64"
        # NumPy needs a libstdc++, and this machine's needs this machine's glibc.
        libraries = f"{glibc}:{self.prefix}/lib"
        return [glibc / "ld-linux-x86-64.so.2", "--library-path", libraries, program]

    def licences_of(self, package: str) -> Path:
        """The folder of licence texts that came with a package, in micromamba's cache."""
        (record,) = (self.prefix / "conda-meta").glob(f"{package}-[0-9]*.json")
        return Path(json.loads(record.read_bytes())["extracted_package_dir"], "info/licenses")


def extension_toolchain() -> Toolchain:
    """Its GCC is the one that conda-forge's LLVM was built with."""
    libraries = ("llvmdev=22", "lld=22", "zlib", "zstd", "zstd-static", "eigen", "patchelf")
    return Toolchain(install("extensions", "gxx_linux-64=14", *BUILD_TOOLS, *libraries))


def runtime_toolchain() -> Toolchain:
    """Users link the C++ runtime with their own GCC, which may be no older than this one."""
    return Toolchain(install("runtime", "gxx_linux-64=11", *BUILD_TOOLS))


def python(version: str) -> Path:
    return install(f"python{version}", f"python={version}", "pip") / "bin/python"
