import copy
import io

import numpy as np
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


@ti.ad.torch_function
@ti.kernel
def double(x: Array, y: Array):
    for i in x:
        y[i] = 2 * x[i]


@ti.data_oriented
class Power(torch.nn.Module):
    def __init__(self, exponent):
        super().__init__()
        self.exponent = exponent
        self.steps = [ti.ad.torch_function(square), double, ti.ad.torch_function(self.power)]
        self.steps.append(self.add_exponent)

    @ti.kernel
    def power(self, x: Array, y: Array):
        for i in x:
            y[i] = x[i] ** self.exponent

    @ti.ad.torch_function
    @ti.kernel
    def add_exponent(self, x: Array, y: Array):
        for i in x:
            y[i] = x[i] + self.exponent

    def forward(self, x):
        for step in self.steps:
            x = step(x, torch.zeros_like(x))
        return x


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_model_that_holds_functions_is_copied_with_their_owner(duplicate):
    model, x = Power(2), random(3)
    model(x)
    other = duplicate(model)
    other.exponent = 3
    y = other(x)
    y.sum().backward()
    torch.testing.assert_close((y, x.grad), (8 * x**6 + 3, 48 * x**5))


def test_a_bare_kernel_refuses_to_cut_pytorch_s_graph():
    x, plain = random(3), torch.zeros(3).double()
    for source, target in [
        (2 * x, plain),
        ((2 * x)[:2], plain),
        (2 * x, random(3)),
        (plain, 2 * x),
    ]:
        before = target.clone()
        with pytest.raises(ti.TaichiRuntimeError, match=r"of square\(\).*cuts.*torch_function"):
            square(source, target)
        assert torch.equal(target, before)
        with torch.no_grad():
            square(source, target.clone())


def test_a_bare_kernel_warns_of_a_leaf_whose_result_has_no_gradient():
    x = torch.nn.Parameter(random(3))
    for source in (x[:], x):
        y = torch.zeros(3).double()
        with pytest.warns(UserWarning, match=r"'x' of square.*cuts.*torch_function") as caught:
            square(source, y)
        assert caught[0].filename == __file__
    y.grad = torch.ones_like(y)
    square.grad(x, y)
    torch.testing.assert_close(x.grad, 2 * x)


@pytest.mark.filterwarnings("error", "ignore:.*may lose precision")
def test_a_bare_kernel_takes_a_tensor_of_the_graph_where_no_derivative_is_expected():
    @ti.kernel
    def constant_square(x: ti.types.ndarray(needs_grad=False), y: Array):
        y[0] = x[0] ** 2

    x = torch.tensor([1.5], requires_grad=True) * 2
    for kernel, y in [
        (square, torch.zeros(1, dtype=torch.int32)),
        (square, np.zeros(1)),
        (constant_square, torch.zeros(1)),
    ]:
        kernel(x, y)
        assert y[0] == 9


@pytest.mark.filterwarnings("error")
def test_leaves_go_to_a_bare_kernel_and_then_to_its_gradient():
    x, y = random(3), random(3)
    square(x, y)
    y.grad = torch.ones_like(y)
    square.grad(x, y)
    torch.testing.assert_close(x.grad, 2 * x)


@pytest.mark.filterwarnings("error")
def test_a_tape_takes_any_tensor():
    x, loss, spare = random(1), random(1), torch.zeros(1).double()
    computed = 3 * x
    with ti.ad.Tape(loss):
        ti.ad.no_grad(square)(x, spare)
        square(computed, loss)
    computed.backward(computed.grad)
    torch.testing.assert_close(x.grad, 18 * x)


def test_kernels_in_a_function_written_by_hand_have_one_derivative():
    @ti.kernel
    def slope(x: Array, gradient: Array, result: Array):
        for i in x:
            result[i] = 2 * x[i] * gradient[i]

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            square(x, y := torch.empty_like(x))
            return y

        @staticmethod
        def backward(context, gradient):
            slope(*context.saved_tensors, gradient, result := torch.empty_like(gradient))
            return result

    x = random(3)
    torch.testing.assert_close(torch.autograd.grad(Square.apply(3 * x).sum(), x)[0], 18 * x)
    with pytest.raises(ti.TaichiRuntimeError, match=r"create_graph.*second derivative"):
        torch.autograd.grad(Square.apply(3 * x).sum(), x, create_graph=True)


def test_each_kind_of_launch_raises_the_versions_of_just_what_it_writes():
    x, y = random(3), random(3)
    x.grad, y.grad, x.dual, y.dual = (torch.ones(3).double() for _ in range(4))
    tensors = {"x": x, "y": y, "x.grad": x.grad, "x.dual": x.dual, "y.dual": y.dual}

    def changed_by(launch):
        before = {name: tensor._version for name, tensor in tensors.items()}
        launch(x, y)
        return {name for name, tensor in tensors.items() if tensor._version != before[name]}

    assert changed_by(square) == {"y"}
    assert changed_by(square.grad) == {"x.grad"}
    assert changed_by(ti.ad.torch_function(square)) == set()
    with ti.ad.FwdMode(y, x, seed=[1, 1, 1]):
        square(x, y)
        assert changed_by(square) == {"y", "y.dual"}


@ti.kernel
def hop(x: ti.types.ndarray(), to: ti.types.ndarray()):
    ti.loop_config(serialize=True)
    for e in to:
        x[to[e]] = ti.tanh(x[e])


def test_a_function_may_overwrite_its_input():
    def plain(x):
        return torch.stack([x[0].tanh().tanh(), x[0].tanh()])

    def function(x):
        return ti.ad.torch_function(hop)(x, torch.tensor([1, 0]))

    x = torch.tensor([[0.5, 1.0], [2.0, 3.0]], dtype=torch.float64)
    assert torch.autograd.gradcheck(function, x[0].requires_grad_(), check_forward_ad=True)
    found, expected = (torch.func.vmap(torch.func.jacrev(f))(x) for f in (function, plain))
    torch.testing.assert_close(found, expected)


def test_a_function_keeps_the_constants_and_random_numbers_that_it_used():
    shift = ti.field(float, ())
    shift[None] = 2

    @ti.kernel
    def scale(x: ti.types.ndarray(), factors: ti.types.ndarray()):
        for i in x:
            x[i] *= factors[i] * shift[None] * (1 + ti.random())

    x, factors = torch.ones(2, dtype=torch.float64, requires_grad=True), np.array([1.0, 3.0])
    y = ti.ad.torch_function(scale)(x, factors)
    factors[:], shift[None] = 0, 0
    y.sum().backward()
    torch.testing.assert_close(x.grad, y.detach())


@ti.kernel
def add_products(a: ti.types.ndarray(), b: ti.types.ndarray(), loss: ti.types.ndarray()):
    for i in a:
        loss[0] += a[i] * b[i]


def test_a_tape_keeps_tensors_that_are_overwritten():
    x, loss = torch.tensor([0.5, 1.0], requires_grad=True), torch.zeros(1, requires_grad=True)
    weights = np.ones(2, np.float32)
    with ti.ad.Tape(loss):
        for _ in range(2):
            add_products(x, torch.from_numpy(weights), loss)
            add_products(x, x, loss)
            hop(x, torch.tensor([1]))
            weights += 1
    tanh = np.tanh(0.5)
    assert x.grad.tolist() == pytest.approx([5 + (2 + 2 * tanh) * (1 - tanh**2), 3])


@pytest.mark.parametrize("change", ["in place", "computed"])
@pytest.mark.parametrize("is_reverse", [True, False])
def test_what_pytorch_does_between_kernels_is_refused(change, is_reverse):
    x, y, loss = (torch.ones(1, requires_grad=True) for _ in range(3))
    mode = ti.ad.Tape(loss) if is_reverse else ti.ad.FwdMode(loss, x)
    with pytest.raises(ti.TaichiRuntimeError, match="how PyTorch has"), mode:
        add_products(x, x, y)
        if change == "in place":
            y.detach().mul_(2)
        add_products(y if change == "in place" else 2 * y, x, loss)


def test_forward_mode_refuses_what_pytorch_computes_from_the_param():
    x, loss = (torch.ones(1, requires_grad=True) for _ in range(2))
    with pytest.raises(ti.TaichiRuntimeError, match="from the param"), ti.ad.FwdMode(loss, x):
        add_products(2 * x, x, loss)


@pytest.mark.parametrize("way", ["from_torch", "item", "to_torch"])
def test_a_tape_refuses_a_copy_between_a_tensor_and_a_field(way):
    x, y, loss = (torch.ones(1, requires_grad=True) for _ in range(3))
    middle = ti.ndarray(ti.f32, 1, needs_grad=True)
    with pytest.raises(ti.TaichiRuntimeError, match="cannot differentiate"), ti.ad.Tape(loss):
        add_products(x, x, y)
        if way == "from_torch":
            middle.from_torch(y)
        elif way == "item":
            middle[0] = y.item()
        add_products(middle.to_torch() if way == "to_torch" else middle, x, loss)


def test_rows_of_a_tensor_pass_from_kernel_to_kernel():
    @ti.kernel
    def step(before: Array, after: Array, weights: Array, rate: float):
        for i in before:
            after[i] = rate * weights[i] * before[i] ** 2

    states, weights, rate = torch.ones(4, 1).double().requires_grad_(), np.full(1, 2.0), 0.5
    with ti.ad.Tape(states[3]):
        for k in range(3):
            step(states[k], states[k + 1], weights, rate)
    assert states.grad[0].item() == 8
