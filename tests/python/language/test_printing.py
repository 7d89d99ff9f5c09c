"""`print` and `assert` in kernels."""

import pytest

import taichi_lite as ti


def test_values_and_containers(capfd):
    @ti.kernel
    def show(n: ti.i32, x: ti.f32):
        print("n:", n, x, 1.5, True, None)
        print(ti.Vector([n, 2]), ti.Matrix([[n], [2]]), [n, (x,)], sep=" | ", end="!\n")
        print(ti.Struct(a=n), ti.u64(2**64 - 1), "100%d")

    show(-3, 0.25)
    ti.sync()
    assert capfd.readouterr().out.splitlines() == [
        "n: -3 0.250000 1.500000 1 None",
        "[-3, 2] | [[-3], [2]] | [-3, [0.250000]]!",
        "{'a': -3} 18446744073709551615 100%d",
    ]


def test_formats(capfd):
    @ti.kernel
    def show(n: ti.i32, x: ti.f32):
        print(f"{n:04x} {x:.{1 + 1}e} {ti.Vector([x, 1]):.1f} {n:<4}|" + "end")
        print("{1} {0:+d} {name:6.3}".format(n, "text", name=x))
        print("%d%% of %5.1f in %s" % (n, x, "all"))  # noqa: UP031
        print(f"{1.5} {True} {7:.3d} {3.0:.2}")

    show(26, 0.3)
    ti.sync()
    assert capfd.readouterr().out.splitlines() == [
        "001a 3.00e-01 [0.3, 1.0] 26  |end",
        "text +26  0.300",
        "26% of   0.3 in all",
        "1.5 True 007 3.00",
    ]


def test_a_format_must_suit_the_type():
    @ti.kernel
    def show(x: ti.f32):
        print(f"{x:d}")

    with pytest.raises(ti.TaichiTypeError, match="f32"):
        show(1)


def test_assert_runs_only_in_debug_mode(init):
    @ti.kernel
    def check(n: ti.i32) -> ti.i32:
        assert n != 7
        for i in range(n):
            assert i != 20, f"i is {i}, and {40 // (i - 19)} is its quotient"
        return n

    assert check(30) == 30
    init(debug=True)
    assert check(20) == 20
    with pytest.raises(ti.TaichiAssertionError, match="assert n != 7"):
        check(7)
    with pytest.raises(ti.TaichiAssertionError, match="i is 20, and 40 is its quotient"):
        check(30)


def test_static_print_and_static_assert_run_while_compiling(capsys):
    @ti.kernel
    def run(n: ti.template()):
        ti.static_print("compiling", n)
        ti.static_assert(n < 3, "too many")

    run(1)
    run(1)
    assert capsys.readouterr().out == "compiling 1\n"
    with pytest.raises(ti.TaichiCompilationError, match="too many"):
        run(3)
