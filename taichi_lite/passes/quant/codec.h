// Builds the arithmetic between numbers and the bits of a word. The host gets the same bits from
// runtime/quant/host_codec.h. None of it is subject to fast math.
#pragma once

#include <span>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/runtime/quant/format.h"

namespace taichi_lite::passes {

// A number for the member at an i32 position. Only a quant array's may be other than a constant.
struct Assignment {
  ir::Value position;
  ir::Value number;
};

class Codec {
 public:
  Codec(ir::GraphBuilder& builder, const quant::Word& word) : builder_(builder), word_(word) {}

  [[nodiscard]] const quant::Format& format(ir::Value position) const;
  [[nodiscard]] ir::Value decode(ir::Value word, ir::Value position) const;
  // The word after the assignments, whose positions differ. It does not depend on the old one if
  // they replace all that it holds.
  [[nodiscard]] ir::Value assign(ir::Value word, std::span<const Assignment> assignments) const;
  // The word after a number's whole steps are added to a fixed-point member, which is exact.
  [[nodiscard]] ir::Value add_steps(ir::Value word, Assignment addend) const;
  // The bits of an integer or a fixed-point member, in their place.
  [[nodiscard]] ir::Value mask(ir::Value position) const;

 private:
  ir::GraphBuilder& builder_;
  const quant::Word& word_;
};

}  // namespace taichi_lite::passes
