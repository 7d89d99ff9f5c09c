#include "taichi_lite/passes/autodiff/tape/value_log.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/autodiff/loop_shape.h"
#include "taichi_lite/passes/memory/internal_buffers.h"

namespace taichi_lite::passes::autodiff {
namespace {

using namespace ir;

constexpr int header_words = log_silence_word + 1;
constexpr int address_words = 2;
constexpr int count_words = 2;

int words_of(DType type) { return bit_width(type) > 32 ? 2 : 1; }

// Word k of a frame lies at `base + k * stride`.
struct Frame {
  Value base = nullptr;
  Value stride = nullptr;
  Value fits = nullptr;  // whether it lies within the log
  Values repeats = {};   // their product is how many such frames a launch has
  int used = 0;
};

// Both kernels lay the log out alike. They differ in what they do at each place.
class LogRewriter : public Rewriter {
 public:
  LogRewriter(Kernel& kernel, const LogPlan& plan)
      : Rewriter(*kernel.tasks[0].graph), kernel_(kernel), plan_(plan) {
    for (const LoggedSlice& slice : plan.slices) {
      for (const Value load : slice.loads) slice_of_[load] = &slice;
    }
  }

 protected:
  // Handles a value that has a place in the open frame.
  virtual void log_value(const Node& node) = 0;
  // Gives the address of this many words, which has a place in the open frame.
  virtual Value allocate(Value words) = 0;
  virtual void log_slice(const LoggedSlice& slice, const Frame& frames) = 0;
  virtual void rewrite_slice_load(const Node& load, Frame frame) = 0;
  virtual void rewrite_other(const Node& node) = 0;
  // These two are for a struct-for over a sparse field. The first gives the i64 number of its
  // cells, which has a place in the open frame. The second builds the loop, and calls `iterate`
  // with the frame of an iteration once that has given its first words to the indices.
  virtual Value count_cells(const Node& loop) = 0;
  virtual void rewrite_cells(const Node& loop, Frame frames,
                             const std::function<void(Frame)>& iterate) = 0;

  Value number(std::int64_t value) { return builder().integer(DType::i64, value); }
  Value wide(Value value) { return builder().cast(value, DType::i64); }
  Value add(Value a, Value b) { return builder().binary(Op::add, a, b); }
  Value mul(Value a, Value b) { return builder().binary(Op::mul, a, b); }

  Element word(Value address) {
    return {builder(), plan_.buffer, DType::u32, builder().integer(DType::i32, 0), {address}};
  }
  Element next_word(Frame& frame) {
    return word(add(frame.base, mul(number(frame.used++), frame.stride)));
  }

  [[nodiscard]] int root_words() const {
    return header_words + words_in(source().root) +
           (address_words * static_cast<int>(plan_.slices.size()));
  }
  void open_root() { frame_ = {number(0), number(1), builder().boolean(true), {}, header_words}; }

  Value origin(int buffer, int axis) {
    const Buffer& grid = kernel_.buffer(buffer);
    return number(grid.kind == Buffer::Kind::field ? grid.origin[axis] : 0);
  }
  Value extent(int buffer, int axis) {
    const Buffer& grid = kernel_.buffer(buffer);
    if (grid.kind == Buffer::Kind::field) return number(grid.extents[axis]);
    return builder().argument(DType::i64, kernel_.parameter(grid.parameter).extent_slot(axis));
  }

  // The frame of the element at these indices, among those of a slice.
  Frame frame_in_slice(const LoggedSlice& slice, Frame frames, const Values& indices) {
    Value flat = number(0);
    for (int axis = 0; axis < std::ssize(indices); ++axis) {
      if (slice.indices[axis] != nullptr) continue;
      flat = add(mul(flat, extent(slice.buffer, axis)),
                 builder().binary(Op::sub, wide(indices[axis]), origin(slice.buffer, axis)));
    }
    frames.base = add(frames.base, flat);
    return frames;
  }

  Kernel& kernel() { return kernel_; }
  [[nodiscard]] const LogPlan& plan() const { return plan_; }
  Frame& frame() { return frame_; }

 private:
  [[nodiscard]] int words_in(const Region& region) const {
    int words = 0;
    for (const Node* node : region.body) {
      if (has_frames_for_cells(*node)) {
        words += count_words + address_words;
        continue;
      }
      if (plan_.logged[node]) words += words_of(node->dtype());
      for (const Region& nested : node->regions) {
        const int inner = words_in(nested);
        words += node->op == Op::branch || inner == 0 ? inner : address_words;
      }
    }
    return words;
  }

  [[nodiscard]] bool has_frames_for_cells(const Node& node) const {
    return node.op == Op::parallel && kernel_.sparse_domain(node) &&
           (plan_.logged[&node] || words_in(node.regions[0]) > 0);
  }

  void rewrite(const Node& node) final {
    if (!node.regions.empty()) rewrite_slices(node);
    if (has_frames_for_cells(node)) return rewrite_struct_for(node);
    if (plan_.logged[&node]) return log_value(node);
    if (const auto found = slice_of_.find(&node); found != slice_of_.end()) {
      const Values indices = mapped(LogicalAccess(node).indices());
      return rewrite_slice_load(
          node, frame_in_slice(*found->second, slice_frames_.at(found->second), indices));
    }
    const bool is_loop = node.op == Op::loop || node.op == Op::parallel;
    const int words = is_loop ? words_in(node.regions[0]) : 0;
    if (words == 0) return rewrite_other(node);
    node.op == Op::loop ? rewrite_loop(node, words) : rewrite_parallel(node, words);
  }

  Value fits(Value base, Value words) {
    return builder().binary(Op::less_equal, add(base, words), extent(plan_.buffer, 0));
  }

  // Gives the first of `count` interleaved frames.
  Frame allocate_frames(Value count, int words) {
    const Value size = mul(count, number(words));
    Frame first{allocate(size), count, nullptr, frame_.repeats};
    first.fits = fits(first.base, size);
    first.repeats.push_back(count);
    return first;
  }

  Value length(Value begin, Value end) {
    return builder().binary(Op::max, builder().binary(Op::sub, wide(end), wide(begin)), number(0));
  }

  void rewrite_slices(const Node& statement) {
    for (const LoggedSlice& slice : plan_.slices) {
      if (slice.statement != &statement) continue;
      const Buffer& buffer = kernel_.buffer(slice.buffer);
      Value count = number(1);
      for (int axis = 0; axis < buffer.rank; ++axis) {
        const Value whole = extent(slice.buffer, axis);
        const bool is_fixed = slice.indices[axis] != nullptr;
        count = mul(count, is_fixed ? builder().binary(Op::min, whole, number(1)) : whole);
      }
      const Frame frames = allocate_frames(count, buffer.element.count() * words_of(buffer.dtype));
      log_slice(slice, slice_frames_[&slice] = frames);
    }
  }

  void rewrite_parallel(const Node& loop, int words) {
    GraphBuilder& b = builder();
    const std::vector<Bounds> bounds = mapped_bounds(loop);
    Values lengths;
    Value count = number(1);
    for (const auto& [begin, end] : bounds)
      count = mul(count, lengths.emplace_back(length(begin, end)));
    Frame inner = allocate_frames(count, words);
    b.open_region();
    Value flat = number(0);
    for (std::size_t axis = 0; const Value index : loop.regions[0].arguments) {
      replace(index, b.add_region_argument(index->type));
      flat = add(mul(flat, lengths[axis]),
                 b.binary(Op::sub, wide(mapped(index)), wide(bounds[axis].begin)));
      ++axis;
    }
    inner.base = add(inner.base, flat);
    std::swap(frame_, inner);
    rewrite_body(loop.regions[0]);
    std::swap(frame_, inner);
    b.set_location(loop.location);
    b.parallel(bounds, b.close_region(), loop);
  }

  void rewrite_struct_for(const Node& loop) {
    const Region& body = loop.regions[0];
    int words = words_in(body);
    for (const Value index : body.arguments) words += words_of(index->dtype());
    rewrite_cells(loop, allocate_frames(count_cells(loop), words), [&](Frame inner) {
      std::swap(frame_, inner);
      rewrite_body(body);
      std::swap(frame_, inner);
      builder().set_location(loop.location);
    });
  }

  // The number of times that a loop's region is entered, or null. The last time, it only exits.
  Value entries_of(const Node& loop) {
    const LoopShape shape(loop);
    const auto range = shape.exit() != nullptr ? shape.unit_range() : std::nullopt;
    if (!range) return nullptr;
    const Value first = mapped(Loop(loop).initial()[range->counter]);
    const Value end = mapped(range->end);
    return add(range->rises ? length(first, end) : length(end, first), number(1));
  }

  void rewrite_loop(const Node& loop, int words) {
    const Region& body = loop.regions[0];
    const Value count = entries_of(loop);
    const Value linked_size = number(words + address_words);
    Frame inner = count != nullptr ? allocate_frames(count, words)
                                   : Frame{allocate(linked_size), number(1), nullptr, {nullptr}};
    Values initial = mapped(Loop(loop).initial());
    initial.push_back(inner.base);
    const auto iterate = [&](const Values& carried) {
      replace(body.arguments, carried);
      inner.base = carried.back();
      if (count == nullptr) inner.fits = fits(inner.base, linked_size);
      std::swap(frame_, inner);
      rewrite_body(body);
      Values next = mapped(body.yields);
      next.push_back(count != nullptr ? add(frame_.base, number(1)) : allocate(linked_size));
      std::swap(frame_, inner);
      return next;
    };
    replace(loop.results, builder().loop(std::move(initial), iterate, loop));
  }

  Kernel& kernel_;
  const LogPlan& plan_;
  Frame frame_;
  std::map<Value, const LoggedSlice*> slice_of_;
  std::map<const LoggedSlice*, Frame> slice_frames_;
};

class LogWriter : public LogRewriter {
 public:
  LogWriter(Kernel& kernel, const LogPlan& plan)
      : LogRewriter(kernel, plan),
        end_{builder(), add_scratch_buffer(kernel, "the end of the log", DType::i64, 1), DType::i64,
             builder().integer(DType::i32, 0)} {}

  LogWriting build(Variant variant) {
    GraphBuilder& b = builder();
    open_root();
    end_.store(number(root_words()));
    is_loud_ = b.binary(Op::equal, word(number(log_silence_word)).load(), b.integer(DType::u32, 0));
    rewrite_body(source().root);
    Frame header{number(0), number(1), b.boolean(true)};
    put(header, end_.load());
    Kernel written = kernel();
    written.tasks[0].graph = b.finish(mapped(source().root.yields));
    LogSize size(written, variant, root_words(), sizes_);
    return {std::move(written), std::move(size)};
  }

 private:
  void put(Frame& frame, Value value) {
    GraphBuilder& b = builder();
    const int bits = bit_width(value->dtype());
    if (bits > 1) value = b.bit_cast(value, unsigned_integer(bits));
    b.when(frame.fits, [&] {
      next_word(frame).store(b.cast(value, DType::u32));
      if (bits <= 32) return;
      const Value high = b.binary(Op::shift_right, value, b.integer(DType::u64, 32));
      next_word(frame).store(b.cast(high, DType::u32));
    });
  }

  void log_value(const Node& node) override {
    copy(node);
    put(frame(), mapped(&node));
  }

  Value allocate(Value words) override {
    Values& factors = sizes_.emplace_back(frame().repeats);
    // A walk of a tree enters few of the loops that its bounds allow for.
    if (walks_trees_ && !factors.empty()) factors.push_back(nullptr);
    factors.push_back(words);
    const Value address = end_.update(AtomicOp::add, words);
    put(frame(), address);
    return address;
  }

  void log_slice(const LoggedSlice& slice, const Frame& frames) override {
    GraphBuilder& b = builder();
    const Buffer& buffer = kernel().buffer(slice.buffer);
    Values indices;
    std::vector<Bounds> bounds;
    for (int axis = 0; axis < buffer.rank; ++axis) {
      const Value first = origin(slice.buffer, axis);
      const Value end = add(first, extent(slice.buffer, axis));
      if (slice.indices[axis] == nullptr) {
        indices.push_back(nullptr);
        bounds.push_back({first, end});
        continue;
      }
      // The statement may test the index before it loads.
      const Value below =
          b.binary(Op::min, wide(recompute(slice.indices[axis])), add(end, number(-1)));
      indices.push_back(b.binary(Op::max, below, first));
    }
    const auto copy_element = [&] {
      b.when(b.binary(Op::less, number(0), frames.stride), [&] {
        Frame own = frame_in_slice(slice, frames, indices);
        for (int k = 0; k < buffer.element.count(); ++k) {
          put(own,
              Element{b, slice.buffer, buffer.dtype, b.integer(DType::i32, k), indices}.load());
        }
      });
    };
    if (bounds.empty()) return copy_element();
    b.open_region();
    for (Value& index : indices) {
      if (index == nullptr) index = b.add_region_argument(Type::of(DType::i64));
    }
    copy_element();

    kernel().hints.emplace_back();
    const int hints = static_cast<int>(kernel().hints.size()) - 1;
    b.parallel(bounds, b.close_region(), {.subject = Subject::hints(hints)});
  }

  Element add_counter() {
    return {builder(), add_scratch_buffer(kernel(), "a count of cells", DType::i64, 1), DType::i64,
            builder().integer(DType::i32, 0)};
  }

  Value count_cells(const Node& loop) override {
    GraphBuilder& b = builder();
    const Element cells = add_counter();
    b.open_region();
    for (const Value index : Parallel(loop).indices()) b.add_region_argument(index->type);
    cells.update(AtomicOp::add, number(1));
    kernel().hints.emplace_back();
    const int hints = static_cast<int>(kernel().hints.size()) - 1;
    b.parallel(mapped_bounds(loop), b.close_region(),
               {.subject = Subject::hints(hints), .domain = loop.domain});
    const Value count = cells.load();
    put(frame(), count);
    return count;
  }

  void rewrite_cells(const Node& loop, Frame frames,
                     const std::function<void(Frame)>& iterate) override {
    GraphBuilder& b = builder();
    const Element taken = add_counter();
    b.open_region();
    for (const Value index : Parallel(loop).indices())
      replace(index, b.add_region_argument(index->type));
    frames.base = add(frames.base, taken.update(AtomicOp::add, number(1)));
    for (const Value index : Parallel(loop).indices()) put(frames, mapped(index));
    iterate(frames);
    b.parallel(mapped_bounds(loop), b.close_region(), loop);
  }

  void rewrite_slice_load(const Node& load, Frame /*frame*/) override { copy(load); }

  void rewrite_other(const Node& node) override {
    if (node.op != Op::print) return copy(node);
    builder().when(is_loud_, [&] { copy(node); });
  }

  Element end_;
  bool walks_trees_ = analysis::has_tree_ops(source().root);
  Value is_loud_ = nullptr;
  std::vector<Values> sizes_;  // a null factor is unknown
};

class LogReader : public LogRewriter {
 public:
  using LogRewriter::LogRewriter;

  LogReading build() {
    open_root();
    reading_.kernel = kernel();
    reading_.kernel.tasks[0].graph = run();
    return std::move(reading_);
  }

 private:
  // `owner` is null for an address.
  Value get(Frame& frame, DType type, const Node* owner) {
    GraphBuilder& b = builder();
    const auto next = [&] {
      const Value load = next_word(frame).load();
      if (owner != nullptr) reading_.log_loads.emplace_back(owner, load);
      return load;
    };
    const int bits = bit_width(type);
    if (bits == 1) return b.cast(next(), type);
    Value value = b.cast(next(), unsigned_integer(bits));
    if (bits > 32) {
      const Value high =
          b.binary(Op::shift_left, b.cast(next(), DType::u64), b.integer(DType::u64, 32));
      value = b.binary(Op::bit_or, value, high);
    }
    return b.bit_cast(value, type);
  }

  void substitute(const Node& node, Frame& frame) {
    rewrite_other(node);
    const Value value = get(frame, node.dtype(), &node);
    replace(&node, is_float(node.dtype())
                       ? builder().binary(Op::with_derivative, value, mapped(&node))
                       : value);
  }

  void log_value(const Node& node) override { substitute(node, frame()); }
  Value allocate(Value /*words*/) override { return get(frame(), DType::i64, nullptr); }
  void log_slice(const LoggedSlice& /*slice*/, const Frame& /*frames*/) override {}

  Value count_cells(const Node& loop) override {
    return get(frame(), DType::i64, plan().logged[&loop] ? &loop : nullptr);
  }

  void rewrite_cells(const Node& loop, Frame frames,
                     const std::function<void(Frame)>& iterate) override {
    GraphBuilder& b = builder();
    const std::array bounds = {Bounds{number(0), frames.stride}};
    b.open_region();
    frames.base = add(frames.base, b.add_region_argument(Type::of(DType::i64)));
    for (const Value index : Parallel(loop).indices())
      replace(index, get(frames, index->dtype(), nullptr));
    iterate(frames);
    b.parallel(bounds, b.close_region(), over_plain_box(loop));
  }

  void rewrite_slice_load(const Node& load, Frame frame) override {
    const Value word =
        mul(wide(mapped(LogicalAccess(load).component())), number(words_of(load.dtype())));
    frame.base = add(frame.base, mul(word, frame.stride));
    substitute(load, frame);
  }

  void rewrite_other(const Node& node) override {
    copy(node);
    if (analysis::is_access(node)) reading_.copies.emplace_back(&node, mapped(&node));
  }

  LogReading reading_;
};

Values known_factors(const std::vector<Values>& products) {
  Values all;
  for (const Values& factors : products) all.insert(all.end(), factors.begin(), factors.end());
  return std::ranges::count(all, nullptr) > 0 ? Values{} : all;
}

}  // namespace

LogSize::LogSize(const Kernel& kernel, Variant variant, std::int64_t least,
                 const std::vector<Values>& products)
    : least_(least), factors_(kernel, AccessOrder(kernel, variant), known_factors(products)) {
  for (const Values& factors : products) lengths_.push_back(factors.size());
}

std::optional<std::int64_t> LogSize::evaluate(const LaunchInputs& inputs) const {
  const std::vector<Range> factors = factors_.evaluate(inputs);
  if (factors.empty() != lengths_.empty() || !std::ranges::all_of(factors, &Range::is_exact))
    return std::nullopt;
  auto total = static_cast<double>(least_);
  auto next = factors.begin();
  for (const std::size_t length : lengths_) {
    double product = 1;
    for (std::size_t k = 0; k < length; ++k) product *= (next++)->low;
    total += product;
  }
  return total < 0x1p52 ? std::optional(static_cast<std::int64_t>(total)) : std::nullopt;
}

LogWriting write_log(Kernel prepared, const LogPlan& plan, Variant variant) {
  return LogWriter(prepared, plan).build(variant);
}

LogReading read_log(Kernel prepared, const LogPlan& plan) {
  return LogReader(prepared, plan).build();
}

}  // namespace taichi_lite::passes::autodiff
