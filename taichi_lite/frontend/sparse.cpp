#include "taichi_lite/frontend/sparse.h"

#include <array>

#include "taichi_lite/frontend/arithmetic.h"
#include "taichi_lite/frontend/message.h"
#include "taichi_lite/frontend/place.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::frontend {
namespace {

using ir::Op;
using ir::Value;
using sparse::Kind;

const sparse::Node& described(const Tracer& tracer, ir::TreeNode node) {
  return tracer.kernel().tree(node.tree).layout->node(node.node);
}

// The node whose cells the indices name.
ir::TreeNode indexed_node(const Tracer& tracer, ir::TreeNode node) {
  const sparse::Node& cells = described(tracer, node);
  return {node.tree, cells.kind == Kind::list ? cells.head : node.node};
}

ir::Values checked_indices(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices) {
  const sparse::Node& cells = described(tracer, indexed_node(tracer, node));
  const bool is_list = described(tracer, node).kind == Kind::list;
  ir::Values flat = flatten_indices(tracer, indices, is_list ? "grid of lists" : "node",
                                    static_cast<int>(cells.rank()));
  ir::GraphBuilder& builder = tracer.builder();
  for (std::size_t axis = 0; tracer.options().debug && axis < flat.size(); ++axis) {
    const std::int64_t extent = cells.shape[axis].extent;
    const std::array message = {
        Phrase{"index "}, Phrase{"", Tensor::of(flat[axis])},
        Phrase{concatenate(" is out of range for axis ", axis, " of a node, which has ", extent,
                           " cells there, counted from 0")}};
    const Value wide = builder.cast(builder.cast(flat[axis], DType::i64), DType::u64);
    check(tracer, builder.binary(Op::less, wide, builder.integer(DType::u64, extent)), message);
  }
  return flat;
}

void require_list(const Tracer& tracer, ir::TreeNode node, std::string_view function) {
  if (described(tracer, node).kind == Kind::list) return;
  throw Error(ErrorKind::type, concatenate("ti.", function, " only works on dynamic nodes"));
}

}  // namespace

Tensor is_active(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices) {
  const Kind kind = described(tracer, node).kind;
  if (kind != Kind::pointer && kind != Kind::bitmasked) {
    throw Error(ErrorKind::type, "ti.is_active only works on pointer and bitmasked nodes");
  }
  const Value active =
      tracer.add_tree_op(Op::is_active, node, checked_indices(tracer, node, indices));
  return Tensor::of(tracer.builder().cast(active, DType::i32));
}

void activate(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices) {
  tracer.add_tree_op(Op::activate, indexed_node(tracer, node),
                     checked_indices(tracer, node, indices));
}

void deactivate(Tracer& tracer, ir::TreeNode node, std::span<const Tensor> indices) {
  ir::Values flat = checked_indices(tracer, node, indices);
  if (described(tracer, node).kind != Kind::dense)
    tracer.add_tree_op(Op::deactivate, node, std::move(flat));
}

Tensor length(Tracer& tracer, ir::TreeNode list, std::span<const Tensor> indices) {
  require_list(tracer, list, "length");
  return Tensor::of(tracer.add_tree_op(Op::length, list, checked_indices(tracer, list, indices)));
}

Tensor append(Tracer& tracer, ir::TreeNode list, std::span<const Tensor> indices,
              std::span<const AppendedScalar> scalars) {
  require_list(tracer, list, "append");
  ir::GraphBuilder& builder = tracer.builder();
  const sparse::Node& node = described(tracer, list);
  ir::Values flat = checked_indices(tracer, list, indices);
  const Value slot = tracer.add_tree_op(Op::append, list, flat);
  const Value fits = builder.binary(Op::less, slot, builder.integer(DType::i32, node.max_length));
  const std::array message = {Phrase{
      concatenate("cannot append to a list that has its greatest length of ", node.max_length)}};
  check(tracer, fits, message);

  flat.insert(flat.begin() + static_cast<std::ptrdiff_t>(node.index_of(node.axes.front().number)),
              slot);
  builder.when(fits, [&] {
    // The new cell gets its chunk from a write to it.
    if (scalars.empty()) tracer.add_tree_op(Op::activate, list, flat);
    for (const auto& [buffer, component, value] : scalars) {
      const std::vector<std::int64_t> origin = tracer.kernel().buffer(buffer).origin;
      expect(origin.size() == flat.size(), "an appended field is placed in the list itself");
      std::vector<Tensor> shifted;
      for (std::size_t axis = 0; axis < flat.size(); ++axis) {
        const bool is_narrow =
            bit_width(flat[axis]->dtype()) <= 32 && std::abs(origin[axis]) < (1 << 30);
        const DType type = is_narrow ? DType::i32 : DType::i64;
        shifted.push_back(Tensor::of(builder.binary(Op::add, builder.cast(flat[axis], type),
                                                    builder.integer(type, origin[axis]))));
      }
      Place place = element(tracer, buffer, shifted);
      place.shape = {};
      place.components = {builder.integer(DType::i32, component)};
      store(tracer, place, value);
    }
  });
  return Tensor::of(slot);
}

}  // namespace taichi_lite::frontend
