import os
import random
import resource
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import taichi_lite as ti

PROGRAM = """
    import sys
    import taichi_lite as ti

    # On one thread, each kernel is one entry.
    ti.init(offline_cache_file_path=sys.argv[1], enable_fallback=False, cpu_max_num_threads=1)

    @ti.kernel
    def total(factor: ti.template()) -> ti.i32:
        result = 0
        for i in range(100):
            result += i * factor
        return result

    assert [total(k) for k in range(6)] == [4950 * k for k in range(6)]
"""


def entries(folder):
    """Each file with its inode, which a rewritten entry does not keep."""
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def scaled(factor, size=40):
    x = ti.field(ti.i32, size)

    @ti.kernel
    def fill():
        for i in x:
            x[i] = i * factor

    fill()
    return x.to_numpy().tolist()


def multiples(factor, size=40):
    return (np.arange(size) * factor).tolist()


@pytest.fixture
def start(init, tmp_path):
    defaults = {"offline_cache": True, "offline_cache_file_path": tmp_path}
    return lambda **options: init(**(defaults | options))


@pytest.fixture
def launch(tmp_path):
    script = tmp_path / "program.py"
    script.write_text(textwrap.dedent(PROGRAM))
    return lambda folder, **options: subprocess.Popen([sys.executable, script, folder], **options)


def test_it_is_on_by_default_in_the_users_cache_folder(arch, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ti.init(arch=arch)
    assert scaled(3) == multiples(3)
    assert len(entries(tmp_path / "taichi_lite")) == 1


def test_it_can_be_turned_off(start, tmp_path):
    start(offline_cache=False)
    assert scaled(3) == multiples(3)
    assert not list(tmp_path.iterdir())


def test_a_later_runtime_reuses_an_entry(start, tmp_path):
    start()
    scaled(3)
    first = entries(tmp_path)
    start()
    assert scaled(3) == multiples(3)
    assert entries(tmp_path) == first


def test_a_changed_constant_shape_or_option_is_another_entry(start, tmp_path):
    start()
    assert scaled(3) == multiples(3)
    assert scaled(5) == multiples(5)
    assert scaled(5, size=41) == multiples(5, size=41)
    assert len(entries(tmp_path)) == 3

    @ti.kernel
    def read(x: ti.types.ndarray(), i: ti.i32) -> ti.i32:
        return x[i]

    assert read(np.arange(4, dtype=np.int32), 2) == 2
    start(debug=True)
    with pytest.raises(ti.TaichiAssertionError):
        read(np.arange(4, dtype=np.int32), 4)


def test_cached_code_prints_the_current_text(start, capsys):
    start()

    @ti.kernel
    def greet(word: ti.template(), number: ti.i32):
        print(word, number)

    greet("hello", 1)
    greet("bye", 2)
    ti.sync()
    assert capsys.readouterr().out == "hello 1\nbye 2\n"


def test_a_damaged_entry_is_rebuilt(start, tmp_path):
    start()
    scaled(3)
    (path,) = entries(tmp_path)
    whole = path.read_bytes()
    chance = random.Random(0)
    damaged = [b"", whole[:63], whole[:64], whole[:-1], whole + b"\0", bytes(len(whole))]
    for _ in range(12):
        flipped = bytearray(whole)
        flipped[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        damaged.append(flipped)
    for contents in damaged:
        path.write_bytes(contents)
        assert scaled(3) == multiples(3)
        assert path.read_bytes() == whole


def test_an_entry_under_another_name_is_not_used(start, tmp_path):
    start()
    scaled(3)
    scaled(5)
    first, second = entries(tmp_path)
    first.write_bytes(second.read_bytes())
    assert (scaled(3), scaled(5)) == (multiples(3), multiples(5))


@pytest.mark.parametrize("replace", [os.mkdir, os.mkfifo, lambda path: os.symlink(path, path)])
def test_something_else_in_an_entrys_place_costs_only_speed(start, tmp_path, replace):
    start()
    scaled(3)
    (path,) = entries(tmp_path)
    path.unlink()
    replace(path)
    assert scaled(3) == multiples(3)


def test_a_folder_that_cannot_be_made_costs_only_speed(start, tmp_path):
    (tmp_path / "file").write_text("mine")
    start(offline_cache_file_path=tmp_path / "file" / "cache")
    assert scaled(3) == multiples(3)
    assert (tmp_path / "file").read_text() == "mine"


def test_the_least_recently_used_entries_make_room(start, tmp_path):
    limit = 16 * 3 * 4096
    start(offline_cache_max_size_of_files=limit)
    scaled(3)
    (kept,) = entries(tmp_path)
    unused, abandoned = (kept.with_name("a" * 64 + suffix) for suffix in ("", ".x1y2z3"))
    notes = kept.with_name("notes.txt")
    for path in (unused, abandoned, notes):
        path.write_bytes(bytes(limit))
        os.utime(path, (0, 0))
    kept.unlink()
    scaled(3)
    assert set(entries(tmp_path)) == {kept, notes}

    notes.unlink()
    for factor in range(60):
        assert scaled(factor) == multiples(factor)
    assert 16 < len(entries(tmp_path)) <= 48
    assert sum(path.stat().st_size for path in entries(tmp_path)) <= limit


@pytest.mark.backend("cpu")
def test_loops_that_threads_compile_apart_are_found_one_by_one(start, tmp_path):
    def run():
        x = ti.field(ti.i32, 1001)

        @ti.kernel
        def chain():
            for factor in ti.static(range(2, 8)):
                for i in x:
                    x[i] = x[i] * factor + i

        chain()
        return x.to_numpy().tolist()

    expected = np.zeros(1001, np.int32)
    for factor in range(2, 8):
        expected = expected * factor + np.arange(1001)
    start(cpu_max_num_threads=3)
    assert run() == expected.tolist()
    stored = entries(tmp_path)
    assert len(stored) == 3
    for lost in stored:
        lost.unlink()
        assert run() == expected.tolist()
        assert entries(tmp_path).keys() == stored.keys()


def test_processes_that_race_leave_whole_entries(launch, tmp_path):
    folder = tmp_path / "cache"
    assert [process.wait() for process in [launch(folder) for _ in range(3)]] == [0] * 3
    raced = entries(folder)
    assert len(raced) == 6
    assert launch(folder).wait() == 0
    assert entries(folder) == raced


def test_a_full_disk_leaves_no_partial_entry(launch, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    quiet = {key: value for key, value in os.environ.items() if key != "PTX_SIMULATOR_DUMP"}
    assert launch(tmp_path / "cache", preexec_fn=fill_disk, env=quiet).wait() == 0
    assert not entries(tmp_path / "cache")


def test_objects_that_share_code_in_memory_keep_their_own_fields_and_constants(init):
    init(offline_cache=False)

    @ti.data_oriented
    class Counter:
        def __init__(self, step):
            self.step, self.count = step, ti.field(ti.i32, 4)

        @ti.kernel
        def advance(self):
            for i in self.count:
                self.count[i] += self.step

    counters = [Counter(step) for step in (1, 1, 2)]
    for counter in (*counters, counters[1]):
        counter.advance()
    assert [counter.count[3] for counter in counters] == [1, 2, 2]
