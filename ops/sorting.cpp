#include "taichi_lite/ops/sorting.h"

#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "taichi_lite/codegen/jit.h"
#include "taichi_lite/ops/elementwise.h"
#include "taichi_lite/ops/ops.h"
#include "taichi_lite/ops/sorting/checks.h"
#include "taichi_lite/ops/walk.h"
#include "taichi_lite/runtime/launch_graph.h"

namespace taichi_lite::ops {
namespace {

using Steps = std::function<void(dsl::Graph&, Arch)>;

// The arrays are contiguous and lie apart, so one variant of each kernel serves them all.
std::unique_ptr<Executable> compile_graph(Context& context, codegen::Compiler& compiler,
                                          const Steps& add_steps) {
  dsl::Graph graph("sorting");
  add_steps(graph, context.device().arch());
  std::vector<GraphKernel> kernels;
  for (const dsl::DynamicKernel& kernel : graph.kernels()) {
    const std::shared_ptr<Executable> code = compiler.compile(kernel.traced(), {.wide = true});
    // The copy of the kernel keeps its signature alive.
    const auto code_for = [kernel, code](std::span<const Slot>) -> Executable& { return *code; };
    kernels.push_back({&kernel.traced().signature, {}, code_for});
  }
  // The context owns both the device and the graph.
  std::shared_ptr<Device> device(std::shared_ptr<Device>(), &context.device());
  return std::make_unique<LaunchGraph>(graph.outline(), std::move(kernels), std::move(device));
}

// `second` may be null.
template <typename AddSteps>
void run_graph(Context& context, const KernelKey& key, const Array& first, const Array* second,
               const AddSteps& add_steps) {
  const auto length = static_cast<Slot>(first.extents[0]);
  const std::array<Slot, 6> slots = {
      reinterpret_cast<Slot>(first.address),
      length,
      1,
      second != nullptr ? reinterpret_cast<Slot>(second->address) : 0,
      length,
      1};
  const auto compile = [&](codegen::Compiler& compiler) {
    return compile_graph(context, compiler, add_steps);
  };
  context.kernel(key, std::cref(compile))
      .launch(std::span(slots).first(second != nullptr ? 6 : 3), {});
}

std::uint8_t choice(auto value) { return static_cast<std::uint8_t>(value); }

// Values are only moved, so all types of one size share their code.
Array as_bits(const Array& array) { return array.as(unsigned_integer(8 * byte_size(array.dtype))); }

bool is_same(const Array& left, const Array& right) {
  return left.address == right.address && left.dtype == right.dtype &&
         left.extents == right.extents && left.strides == right.strides;
}

void require_length(const Array& array, std::int64_t length, std::string_view what) {
  if (array.rank() > 0 && array.extents[0] == length) return;
  throw Error(ErrorKind::argument, concatenate(what, " must have length ", length,
                                               ", but its shape is ", describe(array.extents)));
}

void require_output(const Array& array, std::int64_t length) {
  sorting::require_one_axis(array.rank(), "out");
  require_length(array, length, "out");
  require_distinct_elements(array, "out");
}

// Completes a change that was made to `result`, which may be `target` itself.
void store(Context& context, const Array& target, const Array& result) {
  if (result.address != target.address) convert(context, as_bits(target), as_bits(result));
}

// Both are contiguous, and they lie apart.
void sort_pairs(Context& context, const Array& keys, const Array* values) {
  std::vector<dsl::GraphArray> moved;
  if (values != nullptr) moved.push_back({"values", as_bits(*values).dtype});
  const KernelKey key{
      "sort", {choice(keys.dtype), choice(values != nullptr ? byte_size(values->dtype) : 0)}};
  run_graph(context, key, keys, values, [&](dsl::Graph& graph, Arch arch) {
    dsl::dispatch_sort(graph, arch, {"keys", keys.dtype}, moved);
  });
}

// Sorts `keys`, and fills `order` with the position that each came from.
void sort_with_positions(Context& context, const Array& keys, const Array& order) {
  const auto generate = [](const WalkKernel& kernel) {
    kernel.for_each([](const Number& position, const Lines& operands) {
      operands[0].place() = dsl::cast(position, operands[0].dtype());
    });
    return std::nullopt;
  };
  Walk(order.extents, {&order}).run(context, "number_positions", {}, {}, generate);
  sort_pairs(context, keys, &order);
}

bool fits_i32(std::int64_t length) { return length <= std::numeric_limits<std::int32_t>::max(); }

// Nothing changes until all has been read, since the arrays may overlap and memory may run out.
void sort_by_gathering(Context& context, const Array& keys, std::span<const Array> values) {
  const Array sorted = copy_of(context, keys);
  const Array order =
      context.allocate_uncleared(fits_i32(keys.extents[0]) ? DType::i32 : DType::i64, keys.extents);
  sort_with_positions(context, sorted, order);
  std::vector<Array> gathered;
  for (const Array& each : values) gathered.push_back(gather(context, as_bits(each), 0, order));
  for (std::size_t k = 0; k < values.size(); ++k) store(context, values[k], gathered[k]);
  store(context, keys, sorted);
}

}  // namespace

void require_distinct_elements(const Array& array, std::string_view what) {
  if (!array.may_repeat()) return;
  throw Error(ErrorKind::argument,
              concatenate(what, " cannot be changed, since several of its elements share memory"));
}

void sort(Context& context, const Array& keys, std::span<const Array> values) {
  sorting::require_one_axis(keys.rank(), "keys");
  require_distinct_elements(keys, "keys");
  std::vector<Array> moved;
  for (const Array& each : values) {
    require_length(each, keys.extents[0], "values");
    require_distinct_elements(each, "values");
    if (each.count() > 0 && !is_same(each, keys)) moved.push_back(each);
  }
  if (keys.extents[0] < 2) return;
  if (moved.size() > 1 || (moved.size() == 1 && moved.front().count() > keys.count())) {
    return sort_by_gathering(context, keys, moved);
  }
  const Array sorted = keys.is_contiguous() ? keys : copy_of(context, keys);
  if (moved.empty()) {
    sort_pairs(context, sorted, nullptr);
  } else {
    const Array& column = moved.front();
    const bool is_usable = column.is_contiguous() && !column.may_overlap(keys);
    const Array carried = is_usable ? column : copy_of(context, column);
    sort_pairs(context, sorted, &carried);
    store(context, column, carried);
  }
  store(context, keys, sorted);
}

Array argsort(Context& context, const Array& keys) {
  sorting::require_one_axis(keys.rank(), "keys");
  Array order = context.allocate_uncleared(DType::i64, keys.extents);
  argsort(context, keys, order);
  return order;
}

void argsort(Context& context, const Array& keys, const Array& order) {
  sorting::require_one_axis(keys.rank(), "keys");
  sorting::require_order_type(order.dtype);
  const std::int64_t length = keys.extents[0];
  require_output(order, length);
  if (order.dtype == DType::i32 && !fits_i32(length)) {
    throw Error(ErrorKind::type, concatenate("the order of ", length, " keys needs i64, not i32"));
  }
  if (length == 0) return;
  const Array sorted = copy_of(context, keys);
  const bool is_usable = order.is_contiguous() && !order.may_overlap(keys);
  const Array result = is_usable ? order : context.allocate_uncleared(order.dtype, order.extents);
  sort_with_positions(context, sorted, result);
  store(context, order, result);
}

Array prefix_sum(Context& context, const Array& input, Sum sum) {
  sorting::require_one_axis(input.rank(), "the input");
  Array output = context.allocate_uncleared(input.dtype == DType::u1 ? DType::i64 : input.dtype,
                                            input.extents);
  prefix_sum(context, input, output, sum);
  return output;
}

void prefix_sum(Context& context, const Array& input, const Array& output, Sum sum) {
  sorting::require_one_axis(input.rank(), "the input");
  sorting::require_sum_type(input.dtype, output.dtype);
  require_output(output, input.extents[0]);
  if (input.extents[0] == 0) return;
  const auto scan = [&](const Array& from, const Array& to) {
    const bool is_in_place = from.address == to.address;
    const KernelKey key{"prefix_sum",
                        {choice(from.dtype), choice(to.dtype), choice(sum), choice(is_in_place)}};
    run_graph(context, key, from, is_in_place ? nullptr : &to, [&](dsl::Graph& graph, Arch arch) {
      dsl::dispatch_prefix_sum(graph, arch, {"input", from.dtype},
                               {is_in_place ? "input" : "output", to.dtype}, sum);
    });
  };
  const bool is_usable =
      input.is_contiguous() && (is_same(input, output) || !input.may_overlap(output));
  const Array source = is_usable ? input : copy_of(context, input);
  if (output.is_contiguous()) return scan(source, output);
  const bool can_reuse = !is_usable && source.dtype == output.dtype;
  const Array result =
      can_reuse ? source : context.allocate_uncleared(output.dtype, output.extents);
  scan(source, result);
  store(context, output, result);
}

}  // namespace taichi_lite::ops
