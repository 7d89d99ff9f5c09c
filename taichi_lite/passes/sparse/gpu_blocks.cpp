#include "taichi_lite/passes/sparse/gpu_blocks.h"

#include <array>

namespace taichi_lite::passes {
namespace {

using namespace ir;
using sparse::Counter;
using sparse::Role;

Scalar add_to(const Element& counter, int addend) {
  GraphBuilder& b = counter.builder;
  return {&b, counter.update({.relaxed = true}, std::array{b.integer(DType::i32, addend)})};
}

// Runs `change` with the pointer's cell locked, unless its value is `settled`, and gives what the
// cell then holds. Nothing that holds a lock waits, except for a cell further down the tree. The
// lock is let go within the trip that took it, and where LLVM moves that out of the loop, every GPU
// from sm_70 on still lets the holder run while its warp spins.
//
// A thread that finds the cell settled has no fence, and needs none: it reads none of the block's
// bookkeeping, and the zeros in the block reached memory before the cell was unlocked.
Scalar with_lock(const Element& cell, const std::function<Scalar(Scalar)>& settled,
                 const std::function<Scalar(Scalar)>& change) {
  GraphBuilder& b = cell.builder;
  const Scalar locked{&b, b.integer(DType::i32, sparse::locked)};
  const Values results = b.loop({}, [&](const Values& /*carried*/) -> Values {
    const Scalar found{&b, load_relaxed(cell)};
    const Scalar is_free = found.apply(Op::not_equal, locked);
    b.exit_if((is_free & settled(found)).value, {found.value});
    const auto try_lock = [&] {
      const Value old = cell.update({.atomic = AtomicOp::compare_exchange, .relaxed = true},
                                    std::array{found.value, locked.value});
      return Values{b.binary(Op::equal, old, found.value)};
    };
    const Value won =
        b.branch(is_free.value, try_lock, [&] { return Values{b.boolean(false)}; })[0];
    const auto hold = [&] {
      b.fence();
      const Value next = change(found).value;
      b.fence();
      cell.update({.atomic = AtomicOp::exchange, .relaxed = true}, std::array{next});
      return Values{next};
    };
    b.exit_if(won, b.branch(won, hold, [&] { return Values{found.value}; }));
    return {};
  });
  return {&b, results[0]};
}

// Gives 0 if there is no room. A thread that finds a counter past its end puts it back, so for a
// moment `used` may exceed `room`. No task both takes free blocks and adds to them.
Value take_block(TreeColumns& columns, int pool) {
  GraphBuilder& b = columns.builder();
  const Element free = columns.counter(pool, Counter::free);
  const Element used = columns.counter(pool, Counter::used);
  const Scalar left = add_to(free, -1);
  const auto reuse = [&] {
    return Values{columns.item(pool, Role::free_blocks, (left - 1).value).load()};
  };
  const auto take_new = [&] {
    add_to(free, 1);
    const Scalar next = add_to(used, 1);
    const Scalar fits = next < Scalar{&b, columns.counter(pool, Counter::room).load()};
    b.when(fits.apply(Op::bit_not).value, [&] {
      add_to(used, -1);
      columns.counter(pool, Counter::exhausted).update(AtomicOp::exchange, next.constant(1).value);
    });
    return Values{select(fits, next + sparse::first_block, next.constant(0)).value};
  };
  return b.branch((0 < left).value, reuse, take_new)[0];
}

void zero_block_contents(TreeColumns& columns, int pool, Value block) {
  const sparse::SparseLayout& layout = columns.layout();
  for (int number = 0; number < std::ssize(layout.columns()); ++number) {
    const sparse::Column& column = layout.column(number);
    if (column.pool != pool || !column.is_contents()) continue;
    const Scalar start = as_position(columns.builder(), block, DType::i64);
    const Scalar count = start.with_bits(static_cast<Bits>(column.items));
    repeat(count, [&](Scalar item) {
      const Value index = ((start * count) + item).value;
      if (column.role != Role::table) return columns.zero_item(number, index);
      release_on_gpu(columns, column.node,
                     columns.builder().cast(index, layout.position_type(column.node)));
    });
  }
}

}  // namespace

Value load_relaxed(const Element& element) {
  return element.builder.append(Op::load, Type::of(element.dtype),
                                {element.component, element.indices[0]},
                                {.subject = Subject::buffer(element.buffer), .relaxed = true});
}

Value claim_on_gpu(TreeColumns& columns, int pointer, Value position) {
  GraphBuilder& b = columns.builder();
  const sparse::Node& node = columns.layout().node(pointer);
  const auto activate = [&](Scalar found) {
    const auto take = [&] {
      const Value block = take_block(columns, pointer);
      b.when(b.cast(block, DType::u1),
             [&] { columns.item(pointer, Role::owner, block).store(position); });
      return Values{block};
    };
    const Scalar block{
        &b, b.branch((found < 0).value, [&] { return Values{(-found).value}; }, take)[0]};
    b.when((0 < block).value, [&] {
      const Element state = columns.item(pointer, Role::state, block.value);
      state.store(
          b.binary(Op::bit_or, state.load(), b.integer(DType::u8, sparse::block_is_active)));
    });
    return block;
  };
  const auto claim = [&] {
    const Scalar block = with_lock(
        columns.item(pointer, Role::table, position), [](Scalar found) { return 0 < found; },
        activate);
    return Values{max(block, block.constant(sparse::discard_block)).value};
  };
  const std::int64_t first_real =
      node.pool == sparse::none ? 0 : sparse::first_block * node.block_cells;
  return b.branch(
      b.binary(Op::less, position, b.integer(position->dtype(), first_real)),
      [&] { return Values{b.integer(DType::i32, sparse::discard_block)}; }, claim)[0];
}

void release_on_gpu(TreeColumns& columns, int pointer, Value position) {
  GraphBuilder& b = columns.builder();
  const auto deactivate = [&](Scalar block) {
    zero_block_contents(columns, pointer, block.value);
    const Element state = columns.item(pointer, Role::state, block.value);
    const Value listed = b.integer(DType::u8, sparse::block_is_listed);
    b.when(b.binary(Op::less, state.load(), listed), [&] {
      const Scalar entry = add_to(columns.counter(pointer, Counter::released), 1);
      columns.item(pointer, Role::released_blocks, entry.value).store(block.value);
    });
    state.store(listed);
    return -block;
  };
  with_lock(
      columns.item(pointer, Role::table, position), [](Scalar found) { return found < 1; },
      deactivate);
}

void collect_on_gpu(TreeColumns& columns, int pool, Value entry, bool zero_again) {
  GraphBuilder& b = columns.builder();
  const Value block = columns.item(pool, Role::released_blocks, entry).load();
  const Element state = columns.item(pool, Role::state, block);
  const Value active =
      b.binary(Op::bit_and, state.load(), b.integer(DType::u8, sparse::block_is_active));
  state.store(active);
  b.when(b.binary(Op::equal, active, b.integer(DType::u8, 0)), [&] {
    if (zero_again) zero_block_contents(columns, pool, block);
    const Value owner = columns.item(pool, Role::owner, block).load();
    columns.item(pool, Role::table, owner).store(b.integer(DType::i32, 0));
    columns.item(pool, Role::free_blocks, add_to(columns.counter(pool, Counter::free), 1).value)
        .store(block);
  });
}

}  // namespace taichi_lite::passes
