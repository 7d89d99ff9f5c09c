#include "taichi_lite/ops/grouped_ops.h"

#include <algorithm>
#include <array>
#include <utility>

#include "taichi_lite/ops/group_softmax.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::ops {
namespace {

using namespace grouped;
using Each = Groups::Each;

enum class Type : std::uint8_t {
  absent,
  any,
  floating,
  same,     // as the first array
  widened,  // the first array's, but f32 for halves
  counts,   // as positions, and an extent may be 1
  positions,
  boolean,
};

struct Parameter {
  std::string_view name;
  Each each = Each::group;
  Type type = Type::absent;
  bool is_optional = false;
};

struct Entry {
  std::string_view name;
  Results (*run)(Groups&, Arrays);
  std::array<Parameter, 4> parameters;
};

template <Combine Best, bool AsI64>
Results extremes_of(Groups& groups, Arrays arrays) {
  return extremes(groups, arrays[0], Best, AsI64);
}

template <bool IsUnbiased>
Results std_of(Groups& groups, Arrays arrays) {
  return standard_deviations(groups, arrays[0], IsUnbiased);
}

constexpr Parameter values{"src", Each::member, Type::any};
constexpr Parameter floats{"src", Each::member, Type::floating};
constexpr Parameter group_gradient{"gradient", Each::group, Type::floating};
constexpr Parameter same_gradient{"gradient", Each::group, Type::same};
constexpr Parameter wide_gradient{"gradient", Each::group, Type::widened};
constexpr Parameter means{"means", Each::group, Type::widened};
constexpr Parameter slopes{"slopes", Each::group, Type::widened};
constexpr Parameter member_gradient{"gradient", Each::member, Type::floating};
constexpr Parameter member_result{"result", Each::member, Type::same};

// Each comment gives the results.
// clang-format off
constexpr std::array table = {
    Entry{"gather", grouped::gather, {{{"src", Each::group, Type::any}}}},  // M
    Entry{"sum", sum, {values}},                                   // G
    Entry{"mul", grouped::product, {values}},                      // G
    Entry{"mean", mean, {values}},                                 // G, counts
    Entry{"min", extremes_of<Combine::min, false>, {values}},      // G, winners
    Entry{"max", extremes_of<Combine::max, false>, {values}},      // G, winners
    Entry{"arg_min", extremes_of<Combine::min, true>, {values}},   // G, winners as i64
    Entry{"arg_max", extremes_of<Combine::max, true>, {values}},   // G, winners as i64
    Entry{"softmax", softmax, {floats}},                           // M
    Entry{"log_softmax", log_softmax, {floats}},                   // M
    Entry{"logsumexp", logsumexp, {floats}},                       // G, widened
    Entry{"squared_deviations", squared_deviations, {floats}},     // sums and means, widened; counts
    Entry{"std", std_of<true>, {floats}},                          // G; means and slopes, widened
    Entry{"biased_std", std_of<false>, {floats}},                  // the same

    // Each gives M. `tie_gradient` also gives each winner's share, G.
    Entry{"mean_gradient", mean_gradient, {group_gradient, {"counts", Each::group, Type::counts}}},
    Entry{"winner_gradient", winner_gradient, {group_gradient, {"winners", Each::group, Type::positions}}},
    Entry{"tie_gradient", tie_gradient, {floats, same_gradient, {"best", Each::group, Type::same}, {"own_wins", Each::group, Type::boolean, true}}},
    Entry{"product_gradient", product_gradient, {floats, same_gradient, {"start", Each::group, Type::same, true}}},
    Entry{"softmax_gradient", softmax_gradient, {member_gradient, member_result}},
    Entry{"log_softmax_gradient", log_softmax_gradient, {member_gradient, member_result}},
    Entry{"logsumexp_gradient", logsumexp_gradient, {floats, wide_gradient, {"result", Each::group, Type::widened}}},
    Entry{"squared_deviations_gradient", squared_deviations_gradient, {floats, wide_gradient, means}},
    Entry{"std_gradient", standard_deviations_gradient, {floats, same_gradient, means, slopes}},
    Entry{"biased_std_gradient", standard_deviations_gradient, {floats, same_gradient, means, slopes}},
};
// clang-format on

void require_type(const Parameter& parameter, DType dtype, DType first) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (holds) return;
    throw Error(ErrorKind::type,
                concatenate(parameter.name, " must hold ", wanted, ", not ", name(dtype)));
  };
  const auto require_exactly = [&](DType wanted) { require(dtype == wanted, name(wanted)); };
  switch (parameter.type) {
    case Type::absent:
    case Type::any: return;
    case Type::floating: return require(is_float(dtype), "floats");
    case Type::same: return require_exactly(first);
    case Type::widened: return require_exactly(wide(first));
    case Type::counts:
    case Type::positions: return require(dtype == DType::i32 || dtype == DType::i64, "i32 or i64");
    case Type::boolean: return require_exactly(DType::u1);
  }
}

void require_shape(const Parameter& parameter, const Sizes& extents, const Sizes& wanted) {
  const auto fits = [&](std::int64_t extent, std::int64_t whole) {
    return extent == whole || (extent == 1 && parameter.type == Type::counts);
  };
  if (std::ranges::equal(extents, wanted, fits)) return;
  throw Error(ErrorKind::argument, concatenate(parameter.name, " must have the shape ",
                                               describe(wanted), ", not ", describe(extents)));
}

const Entry& entry_for(std::string_view name, std::size_t arrays) {
  const auto* const entry = std::ranges::find(table, name, &Entry::name);
  if (entry == table.end()) {
    throw Error(ErrorKind::argument, concatenate("there is no grouped op named '", name, "'"));
  }
  const auto& parameters = entry->parameters;
  const auto is_present = [](const Parameter& each) { return each.type != Type::absent; };
  const auto most = std::ranges::count_if(parameters, is_present);
  const auto least = most - std::ranges::count(parameters, true, &Parameter::is_optional);
  if (std::cmp_less(arrays, least) || std::cmp_greater(arrays, most)) {
    throw Error(ErrorKind::type, concatenate("'", name, "' cannot take ", arrays, " arrays"));
  }
  return *entry;
}

}  // namespace

GroupLayout layout_named(std::string_view name) {
  if (name == "index") return GroupLayout::index;
  if (name == "index_in_order") return GroupLayout::index_in_order;
  if (name == "sorted") return GroupLayout::sorted;
  if (name == "bounds") return GroupLayout::bounds;
  throw Error(ErrorKind::argument, concatenate("there is no layout of groups named '", name, "'"));
}

std::vector<Array> run_on_groups(Context& context, std::string_view name, const Grouping& grouping,
                                 std::span<const Array> arrays) {
  const Entry& entry = entry_for(name, arrays.size());
  Groups groups(context, grouping, arrays[0].extents, entry.parameters[0].each);
  for (std::size_t number = 0; number < arrays.size(); ++number) {
    const Parameter& parameter = entry.parameters.at(number);
    require_type(parameter, arrays[number].dtype, arrays[0].dtype);
    require_shape(parameter, arrays[number].extents, groups.extents(parameter.each));
  }
  return entry.run(groups, arrays);
}

}  // namespace taichi_lite::ops
