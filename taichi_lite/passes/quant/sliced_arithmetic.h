// Arithmetic in a loop that takes all the elements of a word at once. A value becomes bit planes
// only when it has no simpler form.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/ir/scalar.h"
#include "taichi_lite/passes/quant/bit_planes.h"

namespace taichi_lite::passes {

// What a value is at the positions of one word.
struct Sliced {
  enum class Form : std::uint8_t {
    uniform,  // `scalar` at all of them
    rising,   // `scalar` plus the position, modulo `period` unless that is 0
    planes,
  };

  Form form = Form::uniform;
  ir::Value scalar = nullptr;
  std::int64_t period = 0;
  Planes planes = {};

  static Sliced of(Planes planes) { return {.form = Form::planes, .planes = std::move(planes)}; }
  [[nodiscard]] bool is_uniform() const { return form == Form::uniform; }
  [[nodiscard]] bool is_index() const { return form == Form::rising && period == 0; }
};

// Ends the attempt, from any depth of the body.
struct Obstacle {
  int location;
  const char* reason;
};

class SlicedArithmetic {
 public:
  SlicedArithmetic(ir::GraphBuilder& builder, DType word)
      : builder_(builder), word_(word), planes_(builder, word) {}

  // `own` is the loop's index on the axis of the words, each of which has `count` positions.
  void begin_word(ir::Value own, int count) {
    own_ = own;
    count_ = count;
  }
  PlaneArithmetic& planes() { return planes_; }

  // These three throw an Obstacle at the builder's location.
  void require(bool holds, const char* otherwise) const;
  Sliced compute(ir::Op op, DType type, const std::vector<Sliced>& operands);
  Planes planes_of(const Sliced& value);

  // The first `count` positions, or all that there are.
  ir::Value lowest(ir::Value count);
  // How far a rising value is from `count` times the loop's index, if that is a constant so small
  // that the value does not wrap.
  [[nodiscard]] std::optional<std::int64_t> distance_of(const Sliced& index) const;

 private:
  ir::Scalar scalar(ir::Value value) { return {&builder_, value}; }
  Planes apply(ir::Op op, DType type, std::span<const Planes> operands);
  // The positions at which `start + position < limit`.
  ir::Value below(ir::Value start, ir::Value limit);
  ir::Value compare_index(ir::Op op, const Sliced& left, const Sliced& right);
  std::optional<Sliced> on_index(ir::Op op, const Sliced& left, const Sliced& right);

  ir::GraphBuilder& builder_;
  DType word_;
  PlaneArithmetic planes_;
  ir::Value own_ = nullptr;
  int count_ = 1;
};

}  // namespace taichi_lite::passes
