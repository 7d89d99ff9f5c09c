#include "taichi_lite/frontend/place.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/message.h"
#include "taichi_lite/ir/element.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Value;

constexpr std::array<std::string_view, 9> atomic_names = {"add", "sub", "mul", "min",     "max",
                                                          "and", "or",  "xor", "exchange"};

void require_integer_index(const Tensor& index, int most_axes) {
  if (is_float(index.dtype) || index.shape.rank > most_axes) {
    throw Error(ErrorKind::type, concatenate("an index must be an integer, not ", index.describe(),
                                             is_float(index.dtype) ? "; use int() on it" : ""));
  }
}

std::string count_indices(std::int64_t count) {
  return concatenate(count, count == 1 ? " index" : " indices");
}

Value clamped(Tracer& tracer, Value index, Value extent) {
  ir::GraphBuilder& builder = tracer.builder();
  // The common type must hold every value of both, or a large index would wrap to a small one.
  DType type = bit_width(index->dtype()) < 32 ? DType::i32 : index->dtype();
  if (type != extent->dtype() && type != DType::u64) type = DType::i64;
  const Value last = builder.binary(Op::sub, builder.cast(extent, type), builder.integer(type, 1));
  const Value capped = builder.binary(Op::min, builder.cast(index, type), last);
  return builder.binary(Op::max, capped, builder.integer(type, 0));
}

// An i32 position on one axis of a vector or matrix.
Value position(Tracer& tracer, const Tensor& index, int extent, bool checked) {
  require_integer_index(index, 0);
  ir::GraphBuilder& builder = tracer.builder();
  if (!checked) return builder.cast(index[0], DType::i32);
  if (const auto known = index[0]->integer(); known && (*known < 0 || *known >= extent)) {
    throw Error(ErrorKind::index,
                concatenate("index ", *known, " is out of range for an axis of length ", extent));
  }
  if (tracer.options().debug) {
    const Value wide = builder.cast(builder.cast(index[0], DType::i64), DType::u64);
    const std::array message = {
        Phrase{"index "}, Phrase{"", index},
        Phrase{concatenate(" is out of range for a vector or matrix axis of length ", extent)}};
    check(tracer, builder.binary(Op::less, wide, builder.integer(DType::u64, extent)), message);
  }
  return builder.cast(index[0], DType::i32);
}

// The flat i32 positions that a subscript picks, in the shape of its result.
Tensor pick(Tracer& tracer, DType dtype, Shape shape, std::span<const Selector> selectors,
            bool checked) {
  if (shape.rank == 0) {
    throw Error(ErrorKind::type, concatenate("a scalar (", name(dtype), ") cannot be subscripted"));
  }
  if (std::ssize(selectors) != shape.rank) {
    throw Error(ErrorKind::index,
                concatenate(describe(dtype, shape), " takes ", count_indices(shape.rank), ", not ",
                            selectors.size()));
  }
  ir::GraphBuilder& builder = tracer.builder();
  Tensor result{.elements = {builder.integer(DType::i32, 0)}};
  for (int axis = 0; axis < shape.rank; ++axis) {
    const int extent = axis == 0 ? shape.rows : shape.columns;
    ir::Values along;
    if (const auto* list = std::get_if<std::vector<int>>(&selectors[axis])) {
      if (list->empty()) throw Error(ErrorKind::index, "a slice of a vector or matrix is empty");
      for (const int each : *list) {
        along.push_back(
            position(tracer, Tensor::of(builder.integer(DType::i32, each)), extent, true));
      }
      (result.shape.rank++ == 0 ? result.shape.rows : result.shape.columns) = std::ssize(*list);
    } else {
      along.push_back(position(tracer, std::get<Tensor>(selectors[axis]), extent, checked));
    }
    if (axis == 0) {
      result.elements = std::move(along);
      continue;
    }
    for (const Value row : std::exchange(result.elements, {})) {
      const Value start = builder.binary(Op::mul, row, builder.integer(DType::i32, extent));
      for (const Value column : along) {
        result.elements.push_back(builder.binary(Op::add, start, column));
      }
    }
  }
  return result;
}

// Looks up run-time positions in a list of values.
Tensor gather(Tracer& tracer, const Tensor& source, const Tensor& positions) {
  if (std::ranges::all_of(positions.elements, &ir::Node::is_constant)) {
    return generate(positions.shape, [&](int k) { return source[*positions[k]->integer()]; });
  }
  Place table = declare(tracer, "table", source);
  table.shape = positions.shape;
  table.components = positions.elements;
  Tensor picked = load(tracer, table);
  const auto is_literal = [&](Value entry) { return tracer.literals().is_literal(entry); };
  if (std::ranges::none_of(source.elements, is_literal)) return picked;
  for (int k = 0; k < picked.shape.count(); ++k) {
    tracer.literals().add_lookup(picked[k], [&tracer, source, at = positions[k]](DType type) {
      return gather(tracer, cast(tracer, source, type), Tensor::of(at))[0];
    });
  }
  return picked;
}

bool is_identity(const ir::Values& components) {
  for (int k = 0; k < std::ssize(components); ++k) {
    if (components[k]->integer() != k) return false;
  }
  return true;
}

// Calls `access` on element `k` of a place in a buffer. Its node gets the location of the
// subscript.
template <typename Access>
Value in_buffer(Tracer& tracer, const Place& place, int k, const Access& access) {
  ir::GraphBuilder& builder = tracer.builder();
  const int location = builder.location();
  builder.set_location(place.location);
  const Value result =
      access(ir::Element{builder, place.target, place.dtype, place.components[k], place.indices});
  builder.set_location(location);
  return result;
}

Value load_element(Tracer& tracer, const Place& place, int k) {
  if (!place.is_variable())
    return in_buffer(tracer, place, k, [](const ir::Element& element) { return element.load(); });
  const Value result = tracer.builder().get(place.target, place.dtype, place.components[k]);
  tracer.literals().note_read(result);
  return result;
}

void store_element(Tracer& tracer, const Place& place, int k, Value value) {
  if (place.is_variable()) return tracer.builder().set(place.target, place.components[k], value);
  tracer.mark_written(place.target, place.components[k]);
  in_buffer(tracer, place, k, [&](const ir::Element& element) {
    element.store(value);
    return value;
  });
}

Value update_element(Tracer& tracer, const Place& place, int k, ir::AtomicOp op,
                     const ir::Values& data) {
  if (place.is_variable())
    return tracer.builder().modify(place.target, place.components[k], op, data);
  tracer.mark_written(place.target, place.components[k]);
  return in_buffer(tracer, place, k, [&](const ir::Element& element) {
    return element.update({.atomic = op}, data);
  });
}

// The value as the place holds it.
Tensor fitted(Tracer& tracer, const Place& place, const Tensor& value) {
  if (!value.is_scalar() && value.shape != place.shape) {
    throw Error(ErrorKind::type, concatenate("cannot assign ", value.describe(), " to ",
                                             describe(place.dtype, place.shape)));
  }
  Tensor result = cast(tracer, value, place.dtype);
  if (promote(place.dtype, value.dtype) == place.dtype) return result;
  const bool constant = std::ranges::all_of(value.elements, &ir::Node::is_constant);
  // Rounding a float literal is expected, and a constant that fits loses nothing.
  if (!constant ||
      (is_integer(place.dtype) && cast(tracer, result, value.dtype).elements != value.elements)) {
    tracer.warn(concatenate("assigning ", name(value.dtype), " to ", name(place.dtype),
                            " may lose precision; cast it if that is intended"));
  }
  return result;
}

ir::AtomicOp instruction_for(Atomic op, DType type) {
  using ir::AtomicOp;
  const bool boolean = type == DType::u1;
  const bool bitwise = op == Atomic::bit_and || op == Atomic::bit_or || op == Atomic::bit_xor;
  if ((bitwise && is_float(type)) || (op == Atomic::sub && boolean)) {
    throw Error(ErrorKind::type, concatenate("an atomic ", atomic_names[static_cast<int>(op)],
                                             " has no meaning for ", name(type)));
  }
  switch (op) {
    case Atomic::add:
    case Atomic::sub: return boolean ? AtomicOp::bit_or : AtomicOp::add;
    case Atomic::mul: return boolean ? AtomicOp::bit_and : AtomicOp::mul;
    case Atomic::min: return boolean ? AtomicOp::bit_and : AtomicOp::min;
    case Atomic::max: return boolean ? AtomicOp::bit_or : AtomicOp::max;
    case Atomic::bit_and: return AtomicOp::bit_and;
    case Atomic::bit_or: return AtomicOp::bit_or;
    case Atomic::bit_xor: return AtomicOp::bit_xor;
    case Atomic::exchange: break;
  }
  return AtomicOp::exchange;
}

ir::Values all_components(ir::GraphBuilder& builder, Shape shape) {
  return generate(shape, [&](int k) { return builder.integer(DType::i32, k); }).elements;
}

// The AddressSum of an address that the kernel sees as a u64.
struct AbsoluteAddress {
  [[nodiscard]] Scalar constant(std::int64_t value) const {
    return address.with_bits(static_cast<Bits>(value));
  }
  [[nodiscard]] Scalar index(int axis) const {
    const Scalar given = Scalar{address.builder, indices.at(axis)}.as(DType::u64);
    return given - constant(origin[axis]);
  }
  [[nodiscard]] Scalar quotient(Scalar cell, std::int64_t divisor) const {
    return cell / constant(divisor);
  }
  [[nodiscard]] Scalar remainder(Scalar cell, std::int64_t extent) const {
    return cell.apply(Op::rem, constant(extent));
  }
  void add(Scalar cell, std::int64_t stride) { address = address + (cell * constant(stride)); }
  void add_bytes(std::int64_t bytes) { address = address + constant(bytes); }

  Scalar address;
  const ir::Values& indices;
  std::span<const std::int64_t> origin;
};

}  // namespace

ir::Values flatten_indices(Tracer& tracer, std::span<const Tensor> indices, std::string_view kind,
                           int rank) {
  ir::Values flat;
  for (const Tensor& index : indices) {
    require_integer_index(index, 1);
    const Tensor numbers = index.dtype == DType::u1 ? cast(tracer, index, DType::i32) : index;
    flat.insert(flat.end(), numbers.elements.begin(), numbers.elements.end());
  }
  if (std::ssize(flat) != rank) {
    throw Error(ErrorKind::index, concatenate("a ", rank, "-D ", kind, " takes ",
                                              rank == 0 ? "the index None" : count_indices(rank),
                                              ", not ", count_indices(std::ssize(flat))));
  }
  return flat;
}

Place declare(Tracer& tracer, std::string name, const Tensor& initial) {
  ir::GraphBuilder& builder = tracer.builder();
  Place place{.dtype = initial.dtype, .shape = initial.shape};
  place.target = tracer.add_variable(std::move(name), initial.dtype, initial.shape.count());
  place.declaration = builder.declare(place.target);
  place.components = all_components(builder, initial.shape);
  for (int k = 0; k < initial.shape.count(); ++k) {
    // A variable starts as zeros, which spares a large local array one store for each element.
    if (initial[k]->is_constant() && initial[k]->bits() == 0) continue;
    store_element(tracer, place, k, initial[k]);
  }
  return place;
}

Place declare_parameter(Tracer& tracer, std::string name, const Tensor& argument) {
  Place place = declare(tracer, std::move(name), argument);
  for (int k = 0; k < argument.shape.count(); ++k)
    tracer.literals().pass_through(place.target, k, argument[k]);
  return place;
}

Place element(Tracer& tracer, int buffer, std::span<const Tensor> indices) {
  ir::GraphBuilder& builder = tracer.builder();
  const ir::Buffer& target = tracer.kernel().buffers.at(buffer);
  Place place{.dtype = target.dtype, .shape = target.element, .target = buffer};
  place.location = builder.location();
  place.components = all_components(builder, target.element);
  const bool is_array = target.kind == ir::Buffer::Kind::array;
  place.indices = flatten_indices(tracer, indices, is_array ? "array" : "field", target.rank);
  for (int axis = 0; axis < target.rank && tracer.traits(buffer).clamp; ++axis) {
    place.indices[axis] = clamped(tracer, place.indices[axis], tracer.array_extent(buffer, axis));
  }
  return place;
}

Place subscript(Tracer& tracer, const Place& place, std::span<const Selector> selectors) {
  const bool clamp = !place.is_variable() && tracer.traits(place.target).clamp;
  Tensor positions = pick(tracer, place.dtype, place.shape, selectors, !clamp);
  if (clamp) {
    // As in Taichi, it is the flat position in the element that is clamped.
    const Value count = tracer.builder().integer(DType::i32, place.shape.count());
    for (Value& each : positions.elements) each = clamped(tracer, each, count);
  }
  if (!is_identity(place.components)) {
    positions = gather(tracer, {DType::i32, place.shape, place.components}, positions);
  }
  Place part = place;
  part.shape = positions.shape;
  part.components = std::move(positions.elements);
  return part;
}

Tensor subscript(Tracer& tracer, const Tensor& value, std::span<const Selector> selectors) {
  return gather(tracer, value, pick(tracer, value.dtype, value.shape, selectors, true));
}

Tensor address(Tracer& tracer, const ir::Buffer::Component& component,
               std::span<const std::int64_t> origin, std::span<const Tensor> indices) {
  const ir::Values flat =
      flatten_indices(tracer, indices, "field", static_cast<int>(origin.size()));
  ir::GraphBuilder& builder = tracer.builder();
  const int slot = tracer.kernel().signature.parameters.at(component.parameter).slot;
  AbsoluteAddress sum{{&builder, builder.argument(DType::u64, slot)}, flat, origin};
  component.placement.locate(sum);
  return Tensor::of(sum.address.value);
}

Tensor load(Tracer& tracer, const Place& place) {
  return generate(place.shape, [&](int k) { return load_element(tracer, place, k); });
}

void store(Tracer& tracer, const Place& place, const Tensor& value) {
  const Tensor stored = fitted(tracer, place, value);
  for (int k = 0; k < place.shape.count(); ++k) {
    store_element(tracer, place, k, stored[k]);
  }
}

std::optional<Atomic> atomic_named(std::string_view name) {
  const auto* const found = std::ranges::find(atomic_names, name);
  if (found == atomic_names.end()) return std::nullopt;
  return static_cast<Atomic>(found - atomic_names.begin());
}

Tensor atomic(Tracer& tracer, Atomic op, const Place& place, const Tensor& operand) {
  const ir::AtomicOp instruction = instruction_for(op, place.dtype);
  Tensor value = fitted(tracer, place, operand);
  if (op == Atomic::sub) value = unary(tracer, Unary::neg, value);
  return generate(place.shape,
                  [&](int k) { return update_element(tracer, place, k, instruction, {value[k]}); });
}

Tensor compare_exchange(Tracer& tracer, const Place& place, const Tensor& expected,
                        const Tensor& desired) {
  const Tensor old_value = fitted(tracer, place, expected);
  const Tensor new_value = fitted(tracer, place, desired);
  return generate(place.shape, [&](int k) {
    return update_element(tracer, place, k, ir::AtomicOp::compare_exchange,
                          {old_value[k], new_value[k]});
  });
}

}  // namespace taichi_lite::frontend
