"""Integer instructions against Python's unbounded integers."""

import operator

import numpy as np
import pytest
from single_instruction import apply

TYPES = ["u16", "s16", "u32", "s32", "u64", "s64"]
COUNTS = np.array([0, 1, 7, 15, 16, 31, 32, 33, 63, 64, 200, 257], np.uint32)


def dtype(name):
    return np.dtype(f"{'i' if name[0] == 's' else 'u'}{int(name[1:]) // 8}")


def wrapped(values, name):
    bits = np.array([int(value) % 2**64 for value in values], np.uint64)
    return bits.astype(dtype(name))


def edges(name):
    top = 2 ** (int(name[1:]) - 1)
    return wrapped([0, 1, 2, 7, -1, -2, -129, 200, top, top - 1, 0x9E3779B97F4A7C15], name)


def check(device, code, result, function, *sources):
    actual, columns = apply(device, code, dtype(result), *sources)
    expected = [function(*map(int, row)) for row in zip(*columns, strict=True)]
    np.testing.assert_array_equal(actual, wrapped(expected, result), err_msg=code)


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


@pytest.mark.parametrize("name", TYPES)
def test_arithmetic(device, name):
    values, width = edges(name), int(name[1:])
    for opcode, function in {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> width,
        "min": min,
        "max": max,
        "div": quotient,
        "rem": lambda a, b: a - b * quotient(a, b),
    }.items():
        check(device, f"{opcode}.{name} d, a, b", name, function, values, values[1:])
    check(device, f"mad.lo.{name} d, a, b, c", name, lambda a, b, c: a * b + c, *[values] * 3)
    check(device, f"sad.{name} d, a, b, c", name, lambda a, b, c: abs(a - b) + c, *[values] * 3)
    if width < 64:
        wide = f"{name[0]}{2 * width}"
        code = f"mad.wide.{name} d, a, b, c"
        check(device, code, wide, lambda a, b, c: a * b + c, values, values, edges(wide))
    if name[0] == "s":
        check(device, f"neg.{name} d, a", name, operator.neg, values)
        check(device, f"abs.{name} d, a", name, abs, values)


def test_carries_and_saturation(device):
    values = edges("u64")
    code = "add.cc.u64 d, a, b; addc.cc.u64 d, a, c; addc.u64 d, 0, 0"
    check(device, code, "u64", lambda a, b, c: (a + c + ((a + b) >> 64)) >> 64, *[values] * 3)
    code = "sub.cc.u64 d, a, b; subc.cc.u64 d, a, c; subc.u64 d, 0, 0"
    check(device, code, "u64", lambda a, b, c: (a - c + ((a - b) >> 64)) >> 64, *[values] * 3)
    code, values = "sub.sat.s32 d, a, b", edges("s32")
    check(device, code, "s32", lambda a, b: np.clip(a - b, -(2**31), 2**31 - 1), values, values)


@pytest.mark.parametrize("name", TYPES)
def test_comparisons(device, name):
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        code = f"setp.{relation}.{name} p, a, b; selp.u32 d, 1, 0, p"
        check(device, code, "u32", getattr(operator, relation), edges(name), edges(name))


def test_predicate_logic(device):
    code = "setp.ne.u32 q, c, 0; setp.lt.xor.u32 p|q, a, b, !q;"
    code += "selp.u32 d, 1, 0, p; @q add.u32 d, d, 2"
    values = edges("u32")
    check(device, code, "u32", lambda a, b, c: 1 if (a < b) != (c == 0) else 2, *[values] * 3)


@pytest.mark.parametrize("name", TYPES)
def test_logic_and_shifts(device, name):
    values, bits = edges(name), f"b{name[1:]}"
    for opcode, function in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
        check(device, f"{opcode}.{bits} d, a, b", name, function, values, values)
    check(device, f"not.{bits} d, a", name, operator.invert, values)
    check(device, f"shl.{bits} d, a, b", name, operator.lshift, values, COUNTS)
    check(device, f"shr.{name} d, a, b", name, operator.rshift, values, COUNTS)


@pytest.mark.parametrize("name", TYPES[2:])
def test_bit_fields(device, name):
    values, width = edges(name), int(name[1:])

    def extract(a, position, length):
        length %= 256
        field = (a >> position % 256) % 2**length
        return field - 2**length if name[0] == "s" and 2 * field >= 2**length else field

    def insert(field, base, position, length):
        mask = (2 ** (length % 256) - 1) << position % 256
        return base & ~mask | field << position % 256 & mask

    check(device, f"bfe.{name} d, a, b, c", name, extract, values, COUNTS, COUNTS)
    check(device, f"bfi.b{width} d, a, b, c, e", name, insert, values[-2:], values, COUNTS, COUNTS)
    check(device, f"bfind.{name} d, a", "u32", lambda a: max(a, ~a).bit_length() - 1, values)
    if name[0] == "u":
        check(device, f"popc.b{width} d, a", "u32", int.bit_count, values)
        check(device, f"clz.b{width} d, a", "u32", lambda a: width - a.bit_length(), values)
        check(device, f"brev.b{width} d, a", name, lambda a: int(f"{a:0{width}b}"[::-1], 2), values)


@pytest.mark.parametrize(
    ("code", "function"),
    [
        ("lop3.b32 d, a, b, c, 0xCA", lambda a, b, c: a & b | ~a & c),
        ("shf.l.wrap.b32 d, a, b, c", lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
        ("shf.r.clamp.b32 d, a, b, c", lambda a, b, c: (b << 32 | a) >> min(c, 32)),
        ("prmt.b32 d, a, b, 0x5410U", lambda a, b, c: b << 16 | a % 2**16),
        ("prmt.b32 d, a, b, 0xBBB3", lambda a, b, c: (a >> 24) - (a >> 31 << 8)),
        ("szext.wrap.s32 d, a, 9", lambda a, b, c: (a + 256) % 512 - 256),
        (
            "{ .reg .b16 low, high; mov.b32 {low, high}, a; mov.b32 d, {high, low}; } mov.b32 d, d",
            lambda a, b, c: a << 16 | a >> 16,
        ),
        (
            "and.b32 c, c, 1; table: .branchtargets even, odd; brx.idx c, table;"
            "odd: mov.b32 a, b; even: mov.b32 d, a",
            lambda a, b, c: b if c % 2 else a,
        ),
    ],
)
def test_words(device, code, function):
    check(device, code, "u32", function, edges("u32"), edges("u32"), COUNTS)


@pytest.mark.parametrize("source", TYPES)
@pytest.mark.parametrize("target", ["u8", "s8", *TYPES])
def test_conversions_extend_into_a_wider_register(device, source, target):
    limits = np.iinfo(dtype(target))
    code = f"cvt.{target}.{source} d, a"
    check(device, code, "s64", lambda a: wrapped([a], target)[0], edges(source))
    if not np.can_cast(dtype(source), dtype(target)):
        code = f"cvt.sat.{target}.{source} d, a"
        check(device, code, "s64", lambda a: min(max(a, limits.min), limits.max), edges(source))


@pytest.mark.parametrize(
    ("opcode", "names", "function"),
    [
        ("add", "u32 s32 u64", operator.add),
        ("min", "u32 s32 u64 s64", min),
        ("max", "u32 s32 u64 s64", max),
        ("and", "b32 b64", operator.and_),
        ("or", "b32 b64", operator.or_),
        ("xor", "b32 b64", operator.xor),
        ("inc", "u32", lambda a, b: 0 if a >= b else a + 1),
        ("dec", "u32", lambda a, b: b if a == 0 or a > b else a - 1),
        ("exch", "b32 b64", lambda a, b: b),
        ("cas", "b16 b32 b64", lambda a, b: 5 if a == b else a),
    ],
)
def test_atomics(device, opcode, names, function):
    for name in names.split():
        values = edges(name)
        operands = "[row+8], b, 5" if opcode == "cas" else "[row+8], b"
        atom = f"atom.relaxed.gpu.global.{opcode}.{name} d, {operands}"
        read = f"ld.volatile.{name} d, [row+8]"
        check(device, atom, name, lambda a, b: a, values, values)
        check(device, f"{atom}; {read}", name, function, values, values)
        if opcode not in ("exch", "cas"):
            check(device, f"red.{opcode}.{name} {operands}; {read}", name, function, values, values)


def test_divergent_lanes_keep_their_intermediate_values_apart(device):
    code = """.reg .b32 turn, low; mov.b32 turn, 0; mov.b64 d, 0;
        again: setp.lt.u32 p, b, 50; @p bra narrow;
        mad.wide.u32 d, a, b, d; bra next;
        narrow: mad.lo.u32 low, a, b, 1; cvt.u64.u32 d, low;
        next: add.u32 turn, turn, 1; setp.lt.u32 p, turn, 300; @p bra again"""
    values = np.random.default_rng(0).integers(1, 100, 40, np.uint32)
    check(device, code, "u64", lambda a, b: a * b + 1 if b < 50 else 300 * a * b, values, values)
