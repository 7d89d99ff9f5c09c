#include "taichi_lite/ops/algorithms.h"

#include <algorithm>
#include <string_view>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::dsl {
namespace {

enum class Use : std::uint8_t { read, changed };

// A view as an op takes it, which for the host's memory on a GPU is a copy.
class Staged {
 public:
  Staged(const ops::Context& context, const ArrayView& view, std::string_view what, Use use)
      : context_(context), is_copy_(context.is_gpu() && view.device == nullptr) {
    const auto refuse = [&](std::string_view problem) {
      throw Error(ErrorKind::argument, concatenate(what, " ", problem));
    };
    if (view.device != nullptr && view.device != &context.device()) refuse("is on another device");
    if (use == Use::changed && view.read_only) refuse("is read-only");
    if (std::ranges::any_of(view.extents, [](std::int64_t extent) { return extent < 0; }) ||
        (!view.strides.empty() && view.strides.size() != view.extents.size())) {
      refuse("needs a stride, if any, and an extent that is not negative for each axis");
    }
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `read_only` says what may be written.
    auto* const address = static_cast<std::byte*>(const_cast<void*>(view.data));
    given_ = ops::Array::contiguous(address, view.dtype, ops::Sizes(view.extents));
    if (!view.strides.empty()) given_.strides = ops::Sizes(view.strides);
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(address) % byte_size(view.dtype) == 0;
    if (given_.count() > 0 && (address == nullptr || !is_aligned)) refuse("has no aligned address");
    if (use == Use::changed) ops::require_distinct_elements(given_, what);
    array = is_copy_ ? context.upload(given_) : given_;
  }

  void copy_back() const {
    if (is_copy_) context_.download(array, given_);
  }

  ops::Array array;

 private:
  const ops::Context& context_;
  bool is_copy_;
  ops::Array given_;
};

}  // namespace

Algorithms::Algorithms(const Jit& jit)
    : context_(std::make_shared<ops::Context>(jit.device(), jit.compiler())) {}

void Algorithms::sort_views(const ArrayView& keys, const std::vector<ArrayView>& values) const {
  const Staged sorted(*context_, keys, "keys", Use::changed);
  std::vector<Staged> moved;
  std::vector<ops::Array> arrays;
  arrays.reserve(values.size());
  for (const ArrayView& each : values) {
    arrays.push_back(moved.emplace_back(*context_, each, "values", Use::changed).array);
  }
  ops::sort(*context_, sorted.array, arrays);
  for (const Staged& each : moved) each.copy_back();
  sorted.copy_back();
}

void Algorithms::argsort_views(const ArrayView& keys, const ArrayView& order) const {
  const Staged result(*context_, order, "the order", Use::changed);
  ops::argsort(*context_, Staged(*context_, keys, "keys", Use::read).array, result.array);
  result.copy_back();
}

void Algorithms::sum_views(const ArrayView& input, const ArrayView& output, Sum sum) const {
  const Staged result(*context_, output, "the output", Use::changed);
  ops::prefix_sum(*context_, Staged(*context_, input, "the input", Use::read).array, result.array,
                  sum);
  result.copy_back();
}

}  // namespace taichi_lite::dsl
