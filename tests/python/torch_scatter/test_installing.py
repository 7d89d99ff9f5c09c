"""`import torch_scatter` after the switch, and the devices that its functions run on."""

import importlib.util
import os
import subprocess
import sys
import textwrap

import pytest

import taichi_lite as ti
from taichi_lite._runtime import standalone

torch = pytest.importorskip("torch")

from taichi_lite import torch_scatter as ts  # noqa: E402

SUM = "torch_scatter.scatter(torch.ones(3), torch.tensor([1, 0, 1])).tolist() == [1, 2]"


@pytest.fixture
def run(tmp_path):
    """Runs a program whose path has another torch_scatter."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/torch_scatter.py").write_text("is_real = True")
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]

    def run(text, *launcher):
        (tmp_path / "program.py").write_text(textwrap.dedent(text))
        done = subprocess.run(
            [sys.executable, *launcher, tmp_path / "program.py"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
            check=False,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr

    return run


def test_the_package_and_its_submodules_are_ours_here_and_in_a_child(run):
    run(f"""
        import importlib.metadata, importlib.util, pickle, subprocess, sys
        import taichi_lite as ti

        ti.install_as_torch_scatter()
        ti.install_as_torch_scatter()
        assert importlib.util.find_spec("torch_scatter") and "torch" not in sys.modules
        assert importlib.metadata.version("torch-scatter") == "2.1.2"

        from torch_scatter.scatter import scatter_sum
        import torch, torch_scatter.segment_csr, torch_scatter.segment_coo
        from torch_scatter.composite import scatter_softmax
        from torch_scatter.composite.std import scatter_std
        from torch_scatter.testing import devices
        from torch_scatter.utils import broadcast

        assert torch_scatter is ti.torch_scatter and torch_scatter.__version__ == "2.1.2"
        assert all(callable(getattr(torch_scatter, name)) for name in torch_scatter.__all__)
        assert pickle.loads(pickle.dumps(scatter_sum)) is torch_scatter.scatter_sum
        assert importlib.util.find_spec("torch_scatter.missing") is None
        assert {SUM} and ti.cfg is None
        child = "from torch_scatter.scatter import scatter; import torch, torch_scatter"
        child += "; assert {SUM}"
        subprocess.run([sys.executable, "-c", child], check=True)
    """)


def test_the_command_line_stands_in_if_it_is_missing_and_in_spawned_workers(run, tmp_path):
    run("import torch_scatter; assert torch_scatter.is_real", "-m", "taichi_lite", "run")
    (tmp_path / "site/torch_scatter.py").unlink()
    if importlib.util.find_spec("torch_scatter"):
        pytest.skip("the real torch_scatter is installed")
    program = f"""
        import multiprocessing, torch, torch_scatter

        def check():
            return {SUM}

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert check() and pool.apply(check)
    """
    run(program, "-m", "taichi_lite", "run")


def test_it_is_too_late_once_the_real_one_is_imported(run):
    run("""
        import pytest, torch_scatter, taichi_lite as ti

        with pytest.raises(RuntimeError, match="imported already"):
            ti.install_as_torch_scatter()
        assert torch_scatter.is_real
    """)


def test_an_old_pytorch_trains_and_refuses_transforms_by_name(run):
    run("""
        import pytest, torch

        del torch.library.register_vmap
        from taichi_lite.torch_scatter import scatter_mean

        x, index = torch.ones(2, requires_grad=True), torch.tensor([0, 0])
        scatter_mean(x, index).sum().backward()
        assert x.grad.tolist() == [0.5, 0.5]
        with pytest.raises(RuntimeError, match="PyTorch 2.6 or later"):
            torch.vmap(lambda u: scatter_mean(u, index))(x[None])
    """)


def test_forked_loaders_call_it_after_their_parent_has(run):
    run("""
        import torch
        from taichi_lite.torch_scatter import scatter_sum

        def totals(batch):
            return scatter_sum(torch.full((400_000,), batch[0]), torch.arange(400_000) % 2)

        assert totals([1.0]).tolist() == [200_000] * 2
        loader = torch.utils.data.DataLoader(
            [1.0, 2.0, 3.0], collate_fn=totals, num_workers=2, multiprocessing_context="fork"
        )
        assert [each[0].item() for each in loader] == [200_000, 400_000, 600_000]
    """)


def test_init_and_reset_do_not_reach_a_call_or_its_backward_pass(init, tensor):
    x = tensor([1.0, 2, 3], requires_grad=True)
    result = ts.scatter_max(x, tensor([0, 1, 1]))[0]
    init(debug=True)
    ti.reset()
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist(), ti.cfg) == ([1, 3], [1, 0, 1], None)


@pytest.mark.backend("cpu")
def test_it_takes_as_many_threads_as_pytorch_may(monkeypatch):
    asked, ops_on_threads = [], standalone._ops_on_threads
    monkeypatch.setattr(
        standalone, "_ops_on_threads", lambda n: asked.append(n) or ops_on_threads(n)
    )
    standalone.cpu_ops.cache_clear()
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert ts.scatter(torch.ones(2), torch.tensor([0, 0])).item() == 2
    finally:
        torch.set_num_threads(before)
    assert asked == [1]
