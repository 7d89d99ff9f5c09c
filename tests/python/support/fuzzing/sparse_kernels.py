"""Writes random loops over sparse trees, whose result does not depend on the order of iterations.

In a parallel loop each tree has one *mode*:

  still      nothing is activated or deactivated, so any cell may be asked about
  growing    writes and `ti.activate` go anywhere, and nothing asks what is active
  shrinking  any cell may be deactivated, and only the loop's own cell is written
  appending  iterations append to the same lists
  private    each iteration has one cell of some node, and does as it likes at and below that
  free       in a serial loop, anything goes

Each field of a growing tree has one *role*. It is only read, or updated with one kind of atomic, or
given values that follow from the index, or each iteration has its own element.
"""

import itertools
import math
from dataclasses import dataclass, field, replace

from .sparse_trees import LOG_BINS

MODES = ["still"] * 3 + ["growing"] * 6 + ["private"] * 3 + ["shrinking"]
DISTANCES = [0, 0, 0, 0, 1, 1, -1, -1, 2, -2, 3, -4, 4, 8, -9]


@dataclass
class Statement:
    text: str
    body: list["Statement"] | None = None
    is_needed: bool = False  # for the others to compile or to be independent of order

    def lines(self, depth=0):
        for line in self.text.split("\n"):
            yield "    " * depth + line
        if self.body is not None:
            for statement in self.body or [Statement("pass")]:
                yield from statement.lines(depth + 1)


@dataclass
class Space:
    """The indices of a field or a node."""

    node: object
    offset: tuple[int, ...]


@dataclass
class Scope:
    indices: list[str] = field(default_factory=list)  # of the innermost loop over cells
    space: Space | None = None  # that they belong to
    depth: int = 0
    in_inner_loop: bool = False
    latest: dict[int, list[str]] = field(default_factory=dict)  # the last indices of each rank


def shifted(name, distance):
    return f"{name} {'-' if distance < 0 else '+'} {abs(distance)}" if distance else name


def selected(selector):
    if selector is None:
        return ""
    return f".{selector}" if isinstance(selector, str) else f"[{selector}]"


def space_of(made):
    return Space(made.columns[0].node, made.columns[0].offset)


def cells_of(node):
    return Space(node, (0,) * len(node.shape))


class LoopWriter:
    """Writes one loop. Its variable `t` gathers all that an iteration reads."""

    def __init__(self, program, names, keeps_inactive):
        self.rng, self.forest, self.debug = program.rng, program.forest, program.debug
        self.names, self.has_one_thread = names, program.threads != "many"
        self.keeps_inactive = keeps_inactive  # so an activation changes what other writes do
        self.t = self._name("t")
        self.outer = Scope()
        self.modes, self.roles = {}, {}
        self.private = {}  # for each such tree, the node and the indices of an iteration's cell
        self.may_shuffle = self.is_struct_for = False
        self.logs_slots = self.rng.random() < 0.5  # only the sum of all is independent of order
        self._guards = []

    def _name(self, prefix):
        return f"{prefix}{next(self.names)}"

    def straight_code(self):
        self.modes = {node.top: "free" for node in self.forest.nodes.values()}
        return [Statement(f"{self.t} = n", is_needed=True), *self._block(Scope(), 5), self._log()]

    def loop(self, is_serial, is_ordered, may_shuffle, must_grow):
        """`may_shuffle` allows lists whose order is unspecified. `must_grow` is for empty trees."""
        rng, self.may_shuffle = self.rng, may_shuffle
        heading = self._heading(must_grow)
        for top in dict.fromkeys(node.top for node in self.forest.nodes.values()):
            self.modes[top] = "free" if is_serial or is_ordered else self._mode(top, must_grow)
        for name, made in self.forest.fields.items():
            self.roles[name] = self._role(made, must_grow)
        mixed = " + ".join(f"{i} * {rng.choice([7, 37, 101, 1237])}" for i in self.outer.indices)
        body = [
            Statement(f"{self.t} = ({mixed} + n) & 65535", is_needed=True),
            Statement(f"{self.t} = {self.t} ^ ({self.t} >> 5)"),
            *self._block(self.outer, rng.randint(1, 5)),
        ]
        if must_grow:
            body[2:] = [Statement(f"if {self.t} % {rng.choice([2, 7, 23])} == 0:", body[2:])]
        if rng.random() < 0.25:
            body.insert(2, Statement(f"{self.t} = stalled({self.t}, n)"))
        if rng.random() < 0.8:
            body.append(self._log())
        if is_serial and rng.random() < 0.2 and "ndrange" not in heading:
            body.append(Statement(f"if {self.t} % 31 == 0:", [Statement("break")]))
        return Statement(("ti.loop_config(serialize=True)\n" if is_serial else "") + heading, body)

    def _log(self):
        bin_ = self.rng.choice([f"{self.t} % {LOG_BINS}", self.rng.randrange(LOG_BINS)])
        return Statement(f"log[{bin_}] += {self.t}")

    def _domains(self):
        """What a struct-for can run over, with its indices."""
        fields = [
            (name, space_of(made))
            for name, made in self.forest.fields.items()
            if len({column.node for column in made.columns}) == 1
        ]
        nodes = [(name, cells_of(node)) for name, node in self.forest.nodes.items()]
        return [pair for pair in fields * 2 + nodes if pair[1].node.is_sparse]

    def _heading(self, must_grow):
        rng = self.rng
        domain, space = rng.choice(self._domains())
        if must_grow or rng.random() < 0.3:
            windows = self.forest.windows[space.node]
            bounds = [(a + k, a + k + n) for (a, n), k in zip(windows, space.offset, strict=True)]
            domain = f"ti.ndrange({', '.join(map(str, bounds))})"
            if rng.random() < 0.4:
                count = math.prod(count for _, count in windows)
                domain, space = f"range({rng.choice([count, count // 3 + 1])})", None
        self.outer = Scope([self._name("i") for _ in (space.offset if space else [0])], space)
        self.is_struct_for = "range" not in domain
        return f"for {', '.join(self.outer.indices)} in {domain}:"

    def _mode(self, top, must_grow):
        nodes = list(top.descendants())
        has_list = any(node.kind == "dynamic" for node in nodes)
        if has_list and self.rng.random() < 0.25:
            return "appending"
        mode = "growing" if must_grow else self.rng.choice(MODES)
        if mode != "private":
            return mode
        owners = [node for node in nodes if len(node.shape) == len(self.outer.indices)]
        if not owners:
            return "growing"
        looped = self.outer.space and self.outer.space.node
        if looped in owners and self.rng.random() < 0.8:
            self.private[top] = looped, self._own_indices(cells_of(looped), [0])
        else:
            owner = self.rng.choice(owners)
            self.private[top] = owner, self._own_indices(cells_of(owner), DISTANCES)
        return mode

    def _own_indices(self, space, distances):
        """Different ones in each iteration, or None if the space has too few axes for that."""
        if len(space.offset) < len(self.outer.indices):
            return None
        origin = self.outer.space.offset if self.outer.space else (0,)
        near = [
            shifted(name, first - own_first + self.rng.choice(distances))
            for name, own_first, first in zip(
                self.outer.indices, origin, space.offset, strict=False
            )
        ]
        return near + [self._constant(space, k) for k in range(len(near), len(space.offset))]

    def _mode_of(self, made):
        modes = {self.modes[column.node.top] for column in made.columns}
        return modes.pop() if len(modes) == 1 else None

    def _role(self, made, must_grow):
        """Its name, and the indices of an iteration's own element."""
        rng, mode, space = self.rng, self._mode_of(made), space_of(made)
        is_looped = self.is_struct_for and all(
            column.node is self.outer.space.node for column in made.columns
        )
        if mode == "still":
            is_own = is_looped and rng.random() < 0.5
            return ("own", self._own_indices(space, [0])) if is_own else ("read", None)
        if mode == "shrinking" and is_looped and space.offset == self.outer.space.offset:
            return "blind", self.outer.indices
        if mode != "growing":
            return None, None
        role = rng.choice(
            ["own", "own", "mark", "atomic", "atomic", *["read"] * 3 * (not must_grow)]
        )
        if role == "own" and (indices := self._own_indices(space, rng.choice([[0], DISTANCES]))):
            return role, indices
        return (self._operation(made) if role in ("own", "atomic") else role), None

    def _operation(self, made):
        is_integer = all(column.dtype[0] != "f" for column in made.columns)
        return self.rng.choice(
            ["add"] * 5 + ["sub", "min", "max"] + ["and", "or", "xor"] * is_integer
        )

    def _constant(self, space, k):
        first, count = self.forest.windows[space.node][k]
        return str(first + space.offset[k] + self.rng.randrange(count))

    def _scattered(self, space, k):
        first, count = self.forest.windows[space.node][k]
        margin = self.rng.choice([0, 0, 0, 0, 2])
        spread = f"(({self.t} * {self.rng.choice([1, 3, 11, 29])}) >> {self.rng.randrange(5)})"
        return shifted(f"{spread} % {count + 2 * margin}", first + space.offset[k] - margin)

    def _anywhere(self, space, scope):
        rng, rank = self.rng, len(space.offset)
        style = rng.choice(["near"] * 4 + ["scattered"] * 2 + ["scaled", "mixed", "again", "again"])
        if style == "again" and rank in scope.latest:
            return scope.latest[rank]
        names = scope.indices if scope.space else []
        if style == "mixed" and names:
            names = [rng.choice([*names, None]) for _ in range(rank)]
        distances, indices = rng.choice([[0], DISTANCES, DISTANCES]), []
        for k in range(rank):
            if style == "scattered" or k >= len(names) or names[k] is None:
                indices.append(rng.choice([self._scattered] * 4 + [self._constant])(space, k))
                continue
            source = scope.indices.index(names[k])
            own_size, size = scope.space.node.shape[source], space.node.shape[k]
            if style == "scaled" or max(own_size, size) > 8 * min(own_size, size):
                index = f"({shifted(names[k], -scope.space.offset[source])})"
                index += f" // {own_size // size}" if own_size > size else f" * {size // own_size}"
                indices.append(shifted(index, space.offset[k] + rng.choice(distances)))
            else:
                origin = space.offset[k] - scope.space.offset[source]
                origin *= abs(origin) > 20 or rng.random() < 0.7
                indices.append(shifted(names[k], origin + rng.choice(distances)))
        scope.latest[rank] = indices
        return indices

    def _within_private_cell(self, space):
        owner, cell = self.private[space.node.top]
        indices = []
        for k, (axis, size) in enumerate(space.node.sizes.items()):
            if axis not in owner.sizes:
                indices.append(self.rng.choice([self._scattered, self._constant])(space, k))
                continue
            index, scale = cell[owner.axes.index(axis)], size // owner.sizes[axis]
            if scale > 1:
                rest = self.rng.choice([f"{self.t} % {scale}", self.rng.randrange(scale)])
                index = f"({index}) * {scale} + {rest}"
            indices.append(shifted(index, space.offset[k]))
        return indices

    def _subscript(self, space, indices):
        """With `debug=True` an index out of range raises, so the statement gets a guard."""
        if self.debug or not space.node.is_sparse:
            for index, first, size in zip(indices, space.offset, space.node.shape, strict=True):
                self._guards.append(f"{first} <= {index} < {first + size}")
        return f"[{', '.join(indices)}]"

    def _guarded(self, text):
        guards, self._guards = dict.fromkeys(self._guards), []
        statement = Statement(text)
        return Statement(f"if {' and '.join(guards)}:", [statement]) if guards else statement

    def _gather(self, value):
        return f"{self.t} = ({self.t} * 3 + int({value})) & 65535"

    def _value(self, source=None):
        return (
            f"(({source or self.t}) * {self.rng.choice([1, 3, 5])} & 15) - {self.rng.randrange(4)}"
        )

    def _block(self, scope, count):
        statements = []
        for _ in range(10 * count):
            writers = [self._field_access] * 5 + [self._stencil] * 2 + [self._node_operation] * 3
            writers += [self._own_stores] + [self._plain_updates] * 2 * self.has_one_thread
            if scope.depth < 2:
                writers += [self._branch, self._inner_loop]
            if written := self.rng.choice(writers)(scope):
                statements += written
                if (count := count - 1) == 0:
                    break
        return statements

    def _branch(self, scope):
        rng = self.rng
        tested = rng.choice([self.t, self.t, "n", *scope.indices])
        condition = f"if {tested} % {rng.choice([2, 3, 5])} {rng.choice(['==', '!='])} 1:"
        if scope.indices and rng.random() < 0.2:
            return [Statement(condition, [Statement("continue")])]
        inner = replace(scope, depth=scope.depth + 1)
        taken = Statement(condition, self._block(inner, rng.randint(1, 2)))
        if rng.random() < 0.6:
            return [taken]
        taken.is_needed = True
        return [taken, Statement("else:", self._block(inner, 1))]

    def _inner_loop(self, scope):
        rng = self.rng
        if not scope.indices or scope.in_inner_loop:
            return None
        domain, space = rng.choice(self._domains())
        if rng.random() < 0.4 and self.modes[space.node.top] in ("still", "free"):
            inner = Scope([self._name("j") for _ in space.offset], space, scope.depth + 1, True)
            first = self._gather(" + ".join(inner.indices))
            heading = f"for {', '.join(inner.indices)} in {domain}:"
        else:
            inner = replace(scope, depth=scope.depth + 1, in_inner_loop=True)
            counter = self._name("k")
            first = self._gather(counter)
            heading = f"for {counter} in range({rng.choice([2, 3, f'{self.t} % 4'])}):"
        return [Statement(heading, [Statement(first), *self._block(inner, rng.randint(1, 3))])]

    def _action(self, name):
        """What an access does to the field, and whether it may do so at any index."""
        made = self.forest.fields[name]
        mode = self._mode_of(made)
        anything = self.rng.choice(["read", "read", "store", "fetch", self._operation(made)])
        if mode == "free":
            return anything, True
        if mode == "private":
            nodes = [column.node for column in made.columns]
            owner = self.private[nodes[0].top][0]
            return anything if all(owner in node.lineage for node in nodes) else None, False
        role, indices = self.roles[name]
        if role == "blind":
            return self.rng.choice(["store", "add"]), False
        return anything if role == "own" else role, indices is None

    def _access(self, name, action, indices):
        rng, made = self.rng, self.forest.fields[name]
        element = name + self._subscript(space_of(made), indices)
        is_vector = made.selectors[0] == 0
        value = self._value()
        if action == "mark":
            value = f"({' + '.join(indices)} + n) & 7"
        if is_vector and action in ("store", "add") and rng.random() < 0.6:
            value = f"ti.Vector([{', '.join(self._value() for _ in made.columns)}])"
        elif is_vector and rng.random() < 0.3:
            element += f"[{self.t} % {len(made.columns)}]"
        else:
            element += selected(rng.choice(made.selectors))
        if action == "read":
            return self._gather(element)
        if action == "fetch":
            return self._gather(f"ti.atomic_{self._operation(made)}({element}, {value})")
        if action in ("store", "mark", "add"):
            return f"{element} {'+=' if action == 'add' else '='} {value}"
        return f"ti.atomic_{action}({element}, {value})"

    def _field_access(self, scope):
        name, made = self.rng.choice(list(self.forest.fields.items()))
        action, is_anywhere = self._action(name)
        if action is None:
            return None
        if is_anywhere:
            indices = self._anywhere(space_of(made), scope)
        else:
            indices = self.roles[name][1] or self._within_private_cell(space_of(made))
        return [self._guarded(self._access(name, action, indices))]

    def _own_stores(self, scope):
        """Stores to fields that lie side by side, at each iteration's own element."""
        return [
            self._guarded(self._access(name, "store", indices))
            for name, (role, indices) in self.roles.items()
            if role == "own" and self.rng.random() < 0.7
        ]

    def _plain_updates(self, scope):
        """Lanes that pick the same row must take turns."""
        row = self._name("p")
        first, second = f"turns[{row}, 0]", f"turns[{row}, 1]"
        lines = [
            f"{row} = {self.t} % {self.rng.choice([2, 7, LOG_BINS])}",
            f"{first} = (int({first}) * 3 + 1) & 65535",
            f"{second} = (int({second}) + int({first}) + {self.t}) & 65535",
        ]
        return [Statement("\n".join(lines))]

    def _stencil(self, scope):
        """Accesses to one or two fields, at constant distances from one point."""
        rng, fields = self.rng, self.forest.fields
        first = rng.choice(list(fields))
        space = space_of(fields[first])
        alike = [name for name in fields if len(space_of(fields[name]).offset) == len(space.offset)]
        actions = [(name, *self._action(name)) for name in [first, *rng.sample(alike, 1)]]
        actions = [
            (name, action) for name, action, is_anywhere in actions if action and is_anywhere
        ]
        if not actions:
            return None
        point = [self._name("p") for _ in space.offset]
        form = rng.choice(["{}"] * 7 + ["ti.cast({}, ti.i64)"])
        statements = [
            Statement(f"{name} = {form.format(index)}", is_needed=True)
            for name, index in zip(point, self._anywhere(space, scope), strict=True)
        ]
        sides = [
            rng.choice([[0], [0, 1], [0, 1], [-1, 0, 1], [0, 1, 2], [-2, 0, 3]]) for _ in point
        ]
        box = list(itertools.product(*sides))
        if len(box) > 9 or rng.random() < 0.3:
            corners = list(itertools.product(*({side[0]: 0, side[-1]: 0} for side in sides)))
            box = rng.choice([corners[:8], []]) + rng.sample(box, min(len(box), 3))
        for distances in box:
            indices = list(map(shifted, point, distances))
            for name, action in actions[: 1 if len(box) > 6 else 2]:
                statements.append(self._guarded(self._access(name, action, indices)))
        return statements

    def _node_operation(self, scope):
        rng = self.rng
        name, node = rng.choice(list(self.forest.nodes.items()))
        mode, is_list = self.modes[node.top], node.kind == "dynamic"
        query = "length" if is_list else "is_active"
        operations = {
            "still": [query],
            "growing": ["activate"],
            "shrinking": ["deactivate"],
            "appending": ["append"] * is_list,
        }.get(mode, [query, "activate", "deactivate", "deactivate", *["append"] * 3 * is_list])
        if not operations or not node.is_sparse or self._has_outer_list(node, mode):
            return None
        operation = rng.choice(operations)
        if self.keeps_inactive and mode != "free" and operation in ("activate", "append"):
            return None
        if operation == "is_active" and node.kind == "dense":
            return None
        space = cells_of(node.parent if is_list else node)
        if mode != "private":
            indices = self._anywhere(space, scope)
        elif self.private[node.top][0] in space.node.lineage:
            indices = self._within_private_cell(space)
        else:
            return None
        call = self._call(operation, name, self._subscript(space, indices), mode)
        if operation == "append" and mode == "appending":
            return [self._guarded(f"log[0] += {call}" if self.logs_slots else call)]
        if operation == "deactivate" and rng.random() < 0.7:
            return [
                Statement(f"if {self.t} % {rng.choice([2, 3, 7])} == 0:", [self._guarded(call)])
            ]
        return [self._guarded(call if "activate" in operation else self._gather(call))]

    def _has_outer_list(self, node, mode):
        """An append would lengthen that one too, and so move the appends to it."""
        return mode == "appending" and any(each.kind == "dynamic" for each in node.lineage[:-1])

    def _call(self, operation, name, subscript, mode):
        """In the form of a function, or of a method of a field's list."""
        rng, node = self.rng, self.forest.nodes[name]
        source = "n" if mode == "appending" and not self.may_shuffle else self.t
        # Where order matters, all the appends of a loop store the same numbers.
        numbers = [f"({source} + {k}) & 15" for k in range(len(node.columns))]
        lists = [
            field_name
            for field_name, made in self.forest.fields.items()
            if node.kind == "dynamic" and made.columns == node.columns and subscript != "[]"
        ]
        value = numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]"
        if lists and operation != "activate" and rng.random() < 0.5:
            return f"{lists[0]}{subscript}.{operation}({value if operation == 'append' else ''})"
        return f"ti.{operation}({name}, {subscript}{f', {value}' if operation == 'append' else ''})"
