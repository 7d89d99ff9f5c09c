#include "taichi_lite/passes/memory/lower_layout.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/linear_form.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/index_checks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// With larger constants split off, the rest of a 32-bit offset could wrap.
constexpr std::int64_t displacement_limit = narrow_offset_limit / 2;

// Sums multiples of indices, and keeps their constant parts apart.
class Offset {
 public:
  Offset(GraphBuilder& builder, DType type)
      : b_(builder), type_(type), sum_(builder.integer(type, 0)) {}

  // Indices are widened before anything multiplies them.
  Value convert(Value index) {
    if (type_ == DType::i64 && index->dtype() == DType::i32)
      return b_.arithmetic(Op::index_cast, type_, {index});
    return b_.cast(index, type_);
  }

  Value constant(std::int64_t value) { return b_.integer(type_, value); }
  void add_constant(std::int64_t value, std::int64_t factor) {
    displacement_ += static_cast<Bits>(value) * static_cast<Bits>(factor);
  }

  void add(Value index, std::int64_t stride) {
    const analysis::LinearForm form = analysis::linear_form(convert(index), bit_width(type_));
    Value rest = constant(0);
    for (const auto& [term, coefficient] : form.terms) {
      rest =
          b_.binary(Op::add, rest, b_.binary(Op::mul, b_.cast(term, type_), constant(coefficient)));
    }
    sum_ = b_.binary(Op::add, sum_, b_.binary(Op::mul, rest, constant(stride)));
    add_constant(form.constant, stride);
  }

  void add(Value index, Value stride) {
    if (const auto known = stride->integer()) return add(index, *known);
    sum_ = b_.binary(Op::add, sum_, b_.binary(Op::mul, convert(index), b_.cast(stride, type_)));
  }

  std::pair<Value, std::int64_t> finish() {
    const std::int64_t displacement = decode_integer(type_, displacement_ & bit_mask(type_));
    if (displacement > -displacement_limit && displacement < displacement_limit)
      return {sum_, displacement};
    return {b_.binary(Op::add, sum_, constant(displacement)), 0};
  }

 private:
  GraphBuilder& b_;
  DType type_;
  Value sum_;
  Bits displacement_ = 0;
};

// The AddressSum of an access, which moves an Offset that counts scalars.
class PlacedOffset {
 public:
  struct Cell {
    Value value = nullptr;
    // Set while it is still to be subtracted. Where no division comes first, it goes into the
    // displacement and costs nothing.
    std::optional<std::int64_t> origin;
  };

  PlacedOffset(GraphBuilder& builder, Offset& offset, const Buffer& buffer, const Values& indices)
      : b_(builder), offset_(offset), buffer_(buffer), indices_(indices) {}

  [[nodiscard]] Cell index(int axis) const {
    const auto k = static_cast<std::size_t>(axis);
    return {indices_[k], buffer_.origin[k]};
  }
  Cell quotient(Cell cell, std::int64_t divisor) { return divide(Op::floor_div, cell, divisor); }
  Cell remainder(Cell cell, std::int64_t extent) { return divide(Op::floor_mod, cell, extent); }
  void add(Cell cell, std::int64_t stride) {
    offset_.add(cell.value, in_scalars(stride));
    offset_.add_constant(-cell.origin.value_or(0), in_scalars(stride));
  }
  void add_bytes(std::int64_t bytes) { offset_.add_constant(in_scalars(bytes), 1); }

 private:
  [[nodiscard]] std::int64_t in_scalars(std::int64_t bytes) const {
    return bytes / byte_size(buffer_.dtype);
  }

  // Counted from the origin, an index is not negative, so it takes the cheaper unsigned division.
  Cell divide(Op op, Cell cell, std::int64_t divisor) {
    Value value = cell.value;
    if (cell.origin) {
      value = b_.binary(Op::sub, offset_.convert(value), offset_.constant(*cell.origin));
    }
    const DType type = unsigned_integer(bit_width(value->dtype()));
    return {b_.binary(op, b_.cast(value, type), b_.integer(type, divisor))};
  }

  GraphBuilder& b_;
  Offset& offset_;
  const Buffer& buffer_;
  const Values& indices_;
};

class LayoutLowerer : public Rewriter {
 public:
  LayoutLowerer(const Kernel& kernel, const Graph& graph, Variant variant)
      : Rewriter(graph), kernel_(kernel), variant_(variant) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op == Op::look_ahead) {
      const Value array = pointer_argument(kernel_.buffer(node.buffer()).parameter);
      builder().prefetch({array, mapped(node.operand())}, {.subject = node.subject});
      return;
    }
    if (node.traits().addressing != Addressing::logical) {
      copy(node);
      return;
    }
    const Values old = access(node, mapped(LogicalAccess(node).component()));
    if (!old.empty()) replace(&node, old[0]);
  }

  Value pointer_argument(int parameter) {
    return builder().leaf(Op::argument, Type::pointer(),
                          {.immediate = kernel_.parameter(parameter).slot});
  }

  Values access(const Node& node, Value component) {
    const Buffer& buffer = kernel_.buffer(node.buffer());
    const Values indices = mapped(LogicalAccess(node).indices());
    if (buffer.kind == Buffer::Kind::array) {
      Offset offset(builder(), variant_.wide ? DType::i64 : DType::i32);
      variant_.strided ? add_strided(offset, buffer, indices, component)
                       : add_contiguous(offset, buffer, indices, component);
      return emit(node, pointer_argument(buffer.parameter), offset);
    }
    const auto known = component->integer();
    const auto spacing = known ? std::nullopt : component_spacing(buffer.components, 0);
    if (!known && !spacing) return access_by_cases(node, component, 0);

    const auto chosen =
        std::clamp<std::int64_t>(known.value_or(0), 0, std::ssize(buffer.components) - 1);
    const auto& [parameter, placement] = buffer.components[static_cast<std::size_t>(chosen)];
    const int size = byte_size(buffer.dtype);
    const bool is_field = buffer.kind == Buffer::Kind::field;
    const bool wide = is_field && kernel_.parameter(parameter).bytes / size >= narrow_offset_limit;
    Offset offset(builder(), wide ? DType::i64 : DType::i32);
    PlacedOffset sum(builder(), offset, buffer, indices);
    placement.merged().locate(sum, buffer.extents);
    if (spacing) offset.add(component, *spacing / size);
    if (is_field) return emit(node, pointer_argument(parameter), offset);
    if (buffer.kind == Buffer::Kind::scratch)
      return emit(node, builder().leaf(Op::scratch_base, Type::pointer()), offset);
    const Op base = buffer.kind == Buffer::Kind::shared ? Op::shared_base : Op::local_base;
    return emit(node, builder().leaf(base, Type::pointer(), {.subject = node.subject}), offset);
  }

  // Picks a component at run time where they are laid out apart from one another.
  Values access_by_cases(const Node& node, Value component, int first) {
    const Value number = builder().integer(DType::i32, first);
    if (first + 1 == kernel_.buffer(node.buffer()).element.count()) return access(node, number);
    return builder().branch(
        builder().binary(Op::equal, component, number), [&] { return access(node, number); },
        [&] { return access_by_cases(node, component, first + 1); });
  }

  void add_contiguous(Offset& offset, const Buffer& buffer, const Values& indices,
                      Value component) {
    GraphBuilder& b = builder();
    Values strides(indices.size(), offset.constant(buffer.element.count()));
    for (int axis = buffer.rank - 1; axis > 0; --axis) {
      const auto k = static_cast<std::size_t>(axis);
      const Value extent =
          b.cast(extent_of(b, kernel_, buffer, axis, variant_), strides[k]->dtype());
      strides[k - 1] = b.binary(Op::mul, strides[k], extent);
    }
    for (std::size_t axis = 0; axis + 1 < indices.size(); ++axis)
      offset.add(indices[axis], strides[axis]);
    if (!indices.empty()) offset.add(indices.back(), buffer.element.count());
    offset.add(component, 1);
  }

  void add_strided(Offset& offset, const Buffer& buffer, Values indices, Value component) {
    GraphBuilder& b = builder();
    const Value columns = b.integer(DType::i32, buffer.element.columns);
    if (buffer.element.rank > 0) indices.push_back(b.binary(Op::div, component, columns));
    if (buffer.element.rank > 1) indices.push_back(b.binary(Op::rem, component, columns));
    for (int axis = 0; axis < std::ssize(indices); ++axis) {
      offset.add(indices[static_cast<std::size_t>(axis)],
                 b.argument(DType::i64, kernel_.parameter(buffer.parameter).stride_slot(axis)));
    }
  }

  // Returns the value that the access gives, if any.
  Values emit(const Node& node, Value pointer, Offset& offset) {
    GraphBuilder& b = builder();
    const auto [variable, displacement] = offset.finish();
    Attributes attributes = node;
    attributes.immediate = displacement;
    const Address address{pointer, variable};
    const Values data = mapped(LogicalAccess(node).data());
    if (node.op == Op::load) return b.read(address, b.boolean(true), attributes, node.type);
    if (node.op == Op::atomic) return {b.update(address, attributes, data)};
    b.write(address, b.boolean(true), attributes, data);
    return {};
  }

  const Kernel& kernel_;
  Variant variant_;
};

}  // namespace

void lower_layout(Kernel& kernel, Variant variant) {
  for (Task& task : kernel.tasks) task.graph = LayoutLowerer(kernel, *task.graph, variant).run();
}

}  // namespace taichi_lite::passes
