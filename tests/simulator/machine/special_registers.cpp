#include "machine/special_registers.h"

#include <map>

#include "machine/warp.h"

namespace simulator {
namespace {

using Value = std::uint32_t;

template <int axis>
Value thread_index(const Warp& warp, int lane) {
  return warp.launch->block.coordinate(warp.number * warp_size + lane, axis);
}

template <int axis>
Value block_index(const Warp& warp, int /*lane*/) {
  return warp.launch->grid.coordinate(warp.block->number, axis);
}

template <Extent Launch::* extent, Value Extent::* axis>
Value length(const Warp& warp, int /*lane*/) {
  return warp.launch->*extent.*axis;
}

}  // namespace

decltype(SpecialRegister::value) find_special_register(std::string_view name) {
  static const std::map<std::string_view, decltype(SpecialRegister::value)> registers{
      {"%tid.x", thread_index<0>},
      {"%tid.y", thread_index<1>},
      {"%tid.z", thread_index<2>},
      {"%ctaid.x", block_index<0>},
      {"%ctaid.y", block_index<1>},
      {"%ctaid.z", block_index<2>},
      {"%ntid.x", length<&Launch::block, &Extent::x>},
      {"%ntid.y", length<&Launch::block, &Extent::y>},
      {"%ntid.z", length<&Launch::block, &Extent::z>},
      {"%nctaid.x", length<&Launch::grid, &Extent::x>},
      {"%nctaid.y", length<&Launch::grid, &Extent::y>},
      {"%nctaid.z", length<&Launch::grid, &Extent::z>},
      {"%laneid", [](const Warp&, int lane) -> Value { return lane; }},
      {"%lanemask_eq", [](const Warp&, int lane) { return 1U << lane; }},
      {"%lanemask_lt", [](const Warp&, int lane) { return (1U << lane) - 1; }},
      {"%lanemask_le", [](const Warp&, int lane) { return (2U << lane) - 1; }},
      {"%lanemask_ge", [](const Warp&, int lane) { return all_lanes << lane; }},
      {"%lanemask_gt", [](const Warp&, int lane) { return all_lanes << lane << 1; }},
      {"%warpid", [](const Warp& warp, int) -> Value { return warp.number; }},
      {"%smid", [](const Warp& warp, int) -> Value { return warp.block->multiprocessor; }},
      {"%nsmid", [](const Warp& warp, int) -> Value { return warp.launch->multiprocessors; }},
      {"%dynamic_smem_size",
       [](const Warp& warp, int) { return warp.launch->dynamic_shared_bytes; }},
      {"%total_smem_size",
       [](const Warp& warp, int) -> Value { return warp.block->shared.size(); }},
      {"WARP_SZ", [](const Warp&, int) -> Value { return warp_size; }},
  };
  const auto found = registers.find(name);
  return found == registers.end() ? nullptr : found->second;
}

}  // namespace simulator
