"""Under each of PyTorch's transforms and tracers, a result is right or is refused by name."""

import pytest

import taichi_lite as ti

torch = pytest.importorskip("torch")

from ..support.torch_transforms import dual_tangent, tangent_of_gradient  # noqa: E402

func = torch.func
pytestmark = [
    pytest.mark.init(default_fp=ti.f64),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch"),
]
Array = ti.types.ndarray()
close = torch.testing.assert_close

ROWS, INDPTR = torch.tensor([0, 0, 2, 2, 2]), torch.tensor([0, 2, 2, 5])
REDUCTIONS = ["sum", "mean", "amin", "amax", "prod"]


@ti.kernel
def add_cubes(x: Array, rows: Array, y: Array):
    for i in x:
        y[rows[i]] += x[i] ** 3


def bare_kernel(x):
    y = x.new_zeros(3)
    add_cubes(x, ROWS, y)
    return y


def by_rows(x, reduce, start):
    """Reduces `start[k]`, if there is one, with the entries that ROWS sends to k."""
    parts = [x[:2], x[:0], x[2:]]
    if start is not None:
        parts = [torch.cat([start[k : k + 1], part]) for k, part in enumerate(parts)]
    empty = x.new_full((), float(reduce == "prod"))
    return torch.stack([getattr(part, reduce)() if len(part) else empty for part in parts])


def reductions(reduce):
    def scattered(x):
        return by_rows(x, reduce, x[:3].cos())

    def segmented(x):
        return by_rows(x, reduce, None)

    def filled(x):
        return by_rows(x[4].expand(5), reduce, x[:3].cos())

    return {
        "scatter": (lambda x: ti.scatter(x[:3].cos(), 0, ROWS, x, reduce), scattered),
        "scatter_": (lambda x: ti.scatter_(x[:3].cos(), 0, ROWS, x, reduce), scattered),
        "scatter_one": (lambda x: ti.scatter(x[:3].cos(), 0, ROWS, x[4], reduce), filled),
        "scatter_nd": (lambda x: ti.scatter_nd(x[:3].cos(), ROWS[:, None], x, reduce), scattered),
        "segment_csr": (lambda x: ti.segment_csr(x, INDPTR, reduce), segmented),
        "segment_coo": (lambda x: ti.segment_coo(x, ROWS, 3, reduce), segmented),
    }


# Each function of five numbers, beside the same in PyTorch's own operations.
CASES = {
    "kernel": (
        lambda x: ti.ad.torch_function(add_cubes)(x, ROWS, x[:3].cos()),
        lambda x: by_rows(x**3, "sum", x[:3].cos()),
    ),
    "gather": (lambda x: ti.gather(x, 0, ROWS), lambda x: x[ROWS]),
    "gather_nd": (lambda x: ti.gather_nd(x, ROWS[:, None]), lambda x: x[ROWS]),
    "gather_csr": (lambda x: ti.gather_csr(x[:3], INDPTR), lambda x: x[ROWS]),
    "assign": (
        lambda x: ti.scatter(x.new_zeros(3), 0, ROWS, x),
        lambda x: torch.stack([x[1], 0 * x[0], x[4]]),
    ),
    "constant": (
        lambda x: ti.scatter(x[:3], 0, ROWS, 0.5, "amax", include_self=False, return_arg=True)[0],
        lambda x: torch.stack([0.5 + 0 * x[0], x[1], 0.5 + 0 * x[0]]),
    ),
} | {f"{op}-{r}": pair for r in REDUCTIONS for op, pair in reductions(r).items()}
each_case = pytest.mark.parametrize("case", CASES)
each_op = pytest.mark.parametrize("case", [case for case in CASES if case != "kernel"])
each_kind = pytest.mark.parametrize(
    "case", ["kernel", "gather", "scatter_-sum", "segment_coo-amax"]
)


def numbers(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.rand(shape, dtype=torch.float64, generator=generator) + 0.2


def curved(case):
    return [lambda x, f=f: f(x.sin()) ** 2 for f in CASES[case]]


def gradient(f, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(f(x).sum(), x)


def penalty(f, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(f(x).sum(), x, create_graph=True)
    return torch.autograd.grad((slope + x).sum(), x)


FIRST_ORDER = {
    "dual": dual_tangent,
    "dual_under_no_grad": torch.no_grad()(dual_tangent),
    "grad": lambda f, x: func.grad(lambda u: f(u).sum())(x),
    "vjp": lambda f, x: func.vjp(f, x)[1](f(x)),
    "jvp": lambda f, x: func.jvp(f, (x,), (x + 1,)),
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "vmap": lambda f, x: func.vmap(f, 1)(numbers(5, 2)),
    "vmap_of_jacrev": lambda f, x: func.vmap(func.jacrev(f))(numbers(2, 5)),
    "gradient_of_vmap": lambda f, x: gradient(func.vmap(f), numbers(2, 5)),
}
SECOND_ORDER = {
    "penalty": penalty,
    "tangent_of_gradient": tangent_of_gradient,
    "gradient_of_tangent": lambda f, x: gradient(lambda u: dual_tangent(f, u), x),
    "hessian": lambda f, x: func.hessian(f)(x),
    "jacrev_twice": lambda f, x: func.jacrev(func.jacrev(f))(x),
    "jacfwd_twice": lambda f, x: func.jacfwd(func.jacfwd(f))(x),
    "jacrev_of_jacfwd": lambda f, x: func.jacrev(func.jacfwd(f))(x),
    "functional_hessian": lambda f, x: torch.autograd.functional.hessian(lambda u: f(u).sum(), x),
}


@each_case
def test_first_derivatives_and_batches_are_right(case):
    for name, transform in FIRST_ORDER.items():
        close(*({name: transform(f, numbers(5))} for f in curved(case)))


@each_case
def test_second_derivatives_are_right_except_that_kernels_refuse(case):
    ours, theirs = curved(case)
    for name, transform in SECOND_ORDER.items():
        if case == "kernel":
            with pytest.raises(ti.TaichiRuntimeError, match="no second derivative"):
                transform(ours, numbers(5))
        else:
            close(*({name: transform(f, numbers(5))} for f in (ours, theirs)))


def test_a_second_derivative_is_refused_even_if_the_first_gradient_is_constant():
    with pytest.raises(ti.TaichiRuntimeError, match=r"add_cubes\(\) has no second derivative"):
        penalty(CASES["kernel"][0], numbers(5))


def test_vmap_takes_a_batch_of_indices():
    x, index = numbers(5), torch.tensor([[0, 1], [4, 4]])
    close(func.vmap(lambda i: ti.gather(x, 0, i))(index), x[index])
    with pytest.raises(ti.TaichiRuntimeError, match=r"vmap.*one shape"):
        func.vmap(lambda i: ti.segment_coo(x[:2], i))(index)
    close(func.vmap(lambda i: ti.gather(x, 0, i))(index[:0]), x[index[:0]])
    with pytest.raises(ti.TaichiRuntimeError, match=r"vmap.*empty batch"):
        func.vmap(lambda i: ti.segment_coo(x[:2], i))(index[:0])


@each_kind
def test_a_transform_may_pass_over_a_call_on_other_tensors(case):
    x = numbers(5)
    close(*(func.grad(lambda u, f=f: (u * f(x)).sum())(x[0]) for f in CASES[case]))


def test_the_vmap_of_vectorize_is_refused_by_a_kernel():
    with pytest.raises((ti.TaichiRuntimeError, TypeError), match="vectorize=True"):
        torch.autograd.functional.jacobian(CASES["kernel"][0], numbers(5), vectorize=True)


@each_op
def test_the_vmap_of_vectorize_takes_an_op(case):
    jacobian = torch.autograd.functional.jacobian
    close(*(jacobian(f, numbers(5), vectorize=True) for f in CASES[case]))


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_a_bare_kernel_refuses_each_transform(name):
    words = "tangent" if name.startswith("dual") else r"torch\.func"
    with pytest.raises(ti.TaichiRuntimeError, match=f"{words}.*torch_function"):
        FIRST_ORDER[name](bare_kernel, numbers(5))


@pytest.mark.parametrize("name", ["dual", "grad", "jvp", "vmap"])
@pytest.mark.parametrize("wrap", [lambda kernel: kernel, ti.ad.torch_function])
def test_a_tensor_that_is_passed_as_a_number_loses_no_derivative(wrap, name):
    @ti.kernel
    def fill(v: ti.types.vector(2, float), y: Array):
        y[0] = v.sum()

    y = numbers(1)
    with pytest.raises(RuntimeError, match=r"tangent|torch\.func|vmap|requires a gradient"):
        FIRST_ORDER[name](lambda x: wrap(fill)([x[0], 1.0], y), numbers(5))


def through_a_field(x):
    field = ti.field(float, 5)
    field.from_torch(x)
    return field.to_torch()


@pytest.mark.parametrize("name", ["dual", "grad", "jvp", "vmap"])
def test_a_copy_into_a_field_refuses_each_transform(name):
    with pytest.raises(ti.TaichiRuntimeError, match=r"tangent|torch\.func"):
        FIRST_ORDER[name](through_a_field, numbers(5))


def test_a_tangent_that_depends_on_a_random_number_is_refused():
    @ti.kernel
    def disturb(x: Array, y: Array, scales: ti.template()):
        for i in x:
            y[i] = x[i] * ti.random() if ti.static(scales) else x[i] + ti.random()

    function, x = ti.ad.torch_function(disturb), numbers(5)
    close(dual_tangent(lambda u: function(u, 0 * x, False), x), x + 1)
    with pytest.raises(ti.TaichiSyntaxError, match="random"):
        dual_tangent(lambda u: function(u, 0 * x, True), x)


def module_of(f):
    return type("Layer", (torch.nn.Module,), {"forward": lambda self, x: f(x) + 0})()


def under_fake_mode(f, x):
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        return f(mode.from_tensor(x))


def make_fx(f, x, **options):
    return torch.fx.experimental.proxy_tensor.make_fx(f, **options)(x)


TRACERS = {
    "make_fx": make_fx,
    "make_fx|pre_dispatch": lambda f, x: make_fx(f, x, pre_dispatch=True),
    "make_fx|symbolic": lambda f, x: make_fx(
        f, x, tracing_mode="symbolic", _allow_non_fake_inputs=True
    ),
    "torch.jit.trace": torch.jit.trace,
    "torch.export": lambda f, x: torch.export.export(module_of(f), (x,), strict=False),
    "FakeTensorMode": under_fake_mode,
    "meta": lambda f, x: f(x.to("meta")),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_kernel_refuses_a_tracer_by_name(tracer, requires_grad):
    pytest.importorskip("torch.fx.experimental.proxy_tensor")
    for f in (bare_kernel, through_a_field, CASES["kernel"][0]):
        with pytest.raises((RuntimeError, TypeError), match=tracer):
            TRACERS[tracer](f, numbers(5).requires_grad_(requires_grad))


def test_a_mode_that_only_watches_changes_nothing():
    from torch.utils.flop_counter import FlopCounterMode

    x = numbers(5)
    with FlopCounterMode(display=False), torch.device("cpu"):
        close(bare_kernel(x), by_rows(x**3, "sum", None))
        for case in ("kernel", "scatter-amax"):
            close(*(gradient(f, x) for f in CASES[case]))


@pytest.fixture
def compile_anew():
    torch.compiler.reset()
    yield torch.compile
    torch.compiler.reset()


@each_kind
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_code_is_right_for_each_new_input(compile_anew, backend, case):
    ours, theirs = curved(case)
    compiled = compile_anew(ours, backend=backend)
    for x in (numbers(5), 2 * numbers(5)):
        close(compiled(x), theirs(x))
        close(gradient(compiled, x), gradient(theirs, x))
        close(compile_anew(gradient, backend=backend)(ours, x), gradient(theirs, x))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_code_sees_what_a_bare_kernel_writes(compile_anew, backend):
    compiled = compile_anew(lambda x: bare_kernel(2 * through_a_field(x)) + 1, backend=backend)
    for x in (numbers(5), 2 * numbers(5)):
        close(compiled(x), by_rows(8 * x**3, "sum", None) + 1)
    with pytest.raises(ti.TaichiRuntimeError, match="torch_function"):
        compile_anew(lambda x: bare_kernel(2 * x), backend=backend)(numbers(5).requires_grad_())


def test_a_full_graph_is_refused_by_a_kernel(compile_anew):
    for f in (bare_kernel, CASES["kernel"][0]):
        with pytest.raises(torch._dynamo.exc.Unsupported):
            compile_anew(f, backend="eager", fullgraph=True)(numbers(5))
