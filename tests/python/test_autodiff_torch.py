import pytest

import taichi_lite as ti

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.init(default_fp=ti.f64)
Array = ti.types.ndarray()


@ti.kernel
def pool(x: Array, bins: Array, scale: float, sums: Array, peaks: Array):
    for i in x:
        sums[bins[i]] += scale * ti.sin(x[i]) * x[0]
        ti.atomic_max(peaks[bins[i]], x[i] ** 3)


@ti.kernel
def square(x: Array, y: Array):
    for index in ti.grouped(x):
        y[index] = x[index] ** 2


def random(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.rand(shape, dtype=torch.float64, generator=generator).requires_grad_()


def test_a_kernel_passes_pytorch_s_own_check_in_both_modes():
    function, bins = ti.ad.torch_function(pool), torch.arange(7) % 3
    inputs = random(7), random(3), (0.1 * random(3)).detach().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, sums, peaks: function(x, bins, 2.0, peaks=peaks, sums=sums),
        inputs,
        check_forward_ad=True,
    )


def test_the_function_chains_with_other_ops_and_changes_no_argument():
    function, x, blank = ti.ad.torch_function(square), random(2, 3), torch.zeros(3, 2).double()
    function(function(2 * x.T, blank), blank).sum().backward()
    torch.testing.assert_close(x.grad, 64 * x.detach() ** 3)
    assert not blank.any()


def test_pytorch_notices_an_input_that_changes_before_the_backward_pass():
    x = random(3).clone()
    y = ti.ad.torch_function(square)(x, torch.zeros_like(x))
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_a_method_reads_fields_as_constants():
    @ti.data_oriented
    class Layer:
        def __init__(self):
            self.weight = ti.field(float, (), needs_grad=True)

        @ti.kernel
        def apply(self, x: Array, y: Array):
            y[0] = self.weight[None] * x[0]

        @ti.kernel
        def remember(self, x: Array, y: Array):
            self.weight[None] = y[0] = x[0]

    layer, x = Layer(), random(1)
    layer.weight[None] = 3
    ti.ad.torch_function(layer.apply)(x, torch.zeros_like(x)).backward()
    assert (x.grad.item(), layer.weight.grad[None]) == (3, 0)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="change no field"):
        ti.ad.torch_function(layer.remember)(x, torch.zeros_like(x))


@pytest.mark.init(debug=True)
def test_tensors_and_their_views_on_a_tape():
    @ti.kernel
    def total(x: Array, loss: Array):
        for i in x:
            loss[0] += x[i] ** 2

    x, y, loss = random(2, 3), random(2, 3), random(1)

    def run():
        square(x, y)
        total(y[1], loss)

    with ti.ad.Tape(loss, validation=True, grad_check=[x]):
        run()
    expected = 4 * x.detach() ** 3 * torch.tensor([[0], [1]])
    torch.testing.assert_close(x.grad, expected)
    for _ in range(2):
        with ti.ad.FwdMode(loss, x, seed=torch.ones(6)):
            run()
        torch.testing.assert_close(loss.dual[0], expected.sum())
