"""The benchmark of graph reductions compares like with like."""

import pytest

torch = pytest.importorskip("torch")

import graph_reductions  # noqa: E402


@pytest.mark.parametrize("layout", graph_reductions.LAYOUTS)
@pytest.mark.parametrize("reduce", graph_reductions.REDUCTIONS)
def test_pytorch_gives_our_answer_and_a_wrong_one_is_noticed(layout, reduce, tmp_path):
    def is_right(package):
        sizes = {"nodes": 300, "edges": 1000, "device": "cpu"}
        answer = str(tmp_path / "answer.pt")
        return graph_reductions.trial(package, layout, reduce, 4, answer, **sizes)["right"]

    assert is_right("taichi_lite")
    assert is_right("torch")
    torch.save([2 * each for each in torch.load(tmp_path / "answer.pt")], tmp_path / "answer.pt")
    assert not is_right("taichi_lite")
