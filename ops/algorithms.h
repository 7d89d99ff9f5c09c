// Sorts and prefix sums on the arrays of the C++ kernel language. docs/sorting.md has examples.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "taichi_lite/codegen/dsl/jit.h"
#include "taichi_lite/ops/sorting.h"

namespace taichi_lite::dsl {

// It holds the code that its calls have compiled. Copies share that, and any thread may use them.
// Each array is what a launch takes for a buffer, and host memory is up to date when a call
// returns.
class Algorithms {
 public:
  explicit Algorithms(const Jit& jit);

  template <typename Keys, typename... Values>
  void sort(Keys&& keys, Values&&... values) const {
    sort_views(view(keys), {view(values)...});
  }
  // `order` holds int32_t or int64_t.
  template <typename Keys, typename Order>
  void argsort(Keys&& keys, Order&& order) const {
    argsort_views(view(keys), view(order));
  }
  // `output` may be `input`.
  template <typename Input, typename Output>
  void prefix_sum(Input&& input, Output&& output, Sum sum = Sum::inclusive) const {
    sum_views(view(input), view(output), sum);
  }

 private:
  template <typename Host>
  static ArrayView view(Host& host) {
    if constexpr (std::same_as<std::remove_const_t<Host>, ArrayView>) {
      return host;
    } else {
      return view_of(host);
    }
  }

  void sort_views(const ArrayView& keys, const std::vector<ArrayView>& values) const;
  void argsort_views(const ArrayView& keys, const ArrayView& order) const;
  void sum_views(const ArrayView& input, const ArrayView& output, Sum sum) const;

  std::shared_ptr<ops::Context> context_;
};

}  // namespace taichi_lite::dsl
