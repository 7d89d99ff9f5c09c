// The one pass that all reductions over segments are made of.
#pragma once

#include "taichi_lite/ops/combine.h"

namespace taichi_lite::ops {

class Segments {
 public:
  // `indptr` has been checked, has the rank of what is reduced, and has an extent of 1 where it is
  // broadcast. No segment has more than `longest` rows.
  Segments(Context& context, const Array& indptr, int axis, std::int64_t longest);

  struct Reduction {
    Fold fold;
    DType total;  // of the running result
    DType result;
    Bits if_empty = 0;
    const Array* other = nullptr;  // for the parts that read a second number
  };
  [[nodiscard]] Array reduce(const Array& source, const Reduction& reduction) const;
  // With an extent of 1 where `indptr` has.
  [[nodiscard]] Array lengths(DType dtype) const;

 private:
  Context& context_;
  const Array& indptr_;
  int axis_;
  bool has_blocks_;
  int group_shift_;
};

}  // namespace taichi_lite::ops
