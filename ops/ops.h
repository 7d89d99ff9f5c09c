// Scatter, gather and segment reductions. docs/ops.md defines what each computes.
//
// Every array lies on the context's device, and every result is new and contiguous. A mistake
// throws an Error, and leaves the destination as it was: of kind `index` for an index out of range,
// `type` for a bad dtype, and `argument` for anything else.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "taichi_lite/ops/context.h"

namespace taichi_lite::ops {

// With `none`, the last duplicate wins. `min` and `max` propagate NaN.
enum class Reduce : std::uint8_t { none, add, mul, min, max, mean };

// Takes every spelling that the Python ops do.
Reduce reduce_named(std::string_view name);

struct ScatterOptions {
  Reduce reduce = Reduce::none;
  bool include_self = true;
  bool return_arg = false;
  bool deterministic = false;
};

struct Reduced {
  Array values;
  // If asked for: the first position in `src` that gave each minimum or maximum, or -1. Of i64.
  std::optional<Array> arg;
};

// A `src` of rank 0 stands for every element.
Reduced scatter(Context& context, const Array& input, std::int64_t dim, const Array& index,
                const Array& src, const ScatterOptions& options = {});
// Changes `input`, and gives the arg.
std::optional<Array> scatter_(Context& context, const Array& input, std::int64_t dim,
                              const Array& index, const Array& src,
                              const ScatterOptions& options = {});
// Throws, as `scatter_` does, if several elements of the array share memory.
void require_changeable(const Array& input);
Array scatter_nd(Context& context, const Array& data, const Array& indices, const Array& updates,
                 Reduce reduce = Reduce::none, bool deterministic = false);

Array gather(Context& context, const Array& input, std::int64_t dim, const Array& index);
Array gather_nd(Context& context, const Array& data, const Array& indices);
Array gather_csr(Context& context, const Array& src, const Array& indptr);

Reduced segment_csr(Context& context, const Array& src, const Array& indptr,
                    Reduce reduce = Reduce::add, bool return_arg = false);
Reduced segment_coo(Context& context, const Array& src, const Array& index,
                    std::optional<std::int64_t> dim_size = {}, Reduce reduce = Reduce::add,
                    bool return_arg = false);

}  // namespace taichi_lite::ops
