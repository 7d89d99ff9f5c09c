// The sizes of warps and blocks, and shorthands for code whose threads cooperate.
#pragma once

#include <cstdint>

#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/ir/scalar.h"

namespace taichi_lite::ir {

inline constexpr int warp_size = 32;
inline constexpr int largest_block_size = 1024;
// What the largest GPUs give a block.
inline constexpr std::int64_t shared_bytes_limit = std::int64_t{227} << 10;

inline Value whole_warp(GraphBuilder& builder) { return builder.constant(DType::u32, 0xffffffff); }

inline Scalar thread_in_block(GraphBuilder& builder) {
  return {&builder, builder.leaf(Op::lane_index, Type::of(DType::i32))};
}

inline Scalar lane_in_warp(Scalar thread) { return thread & thread.constant(warp_size - 1); }

inline Scalar count_threads(Scalar condition) {
  return {condition.builder,
          condition.builder->append(Op::count_threads, Type::of(DType::i32), {condition.value})};
}

inline bool is_block_barrier(const Node& node) {
  return node.op == Op::barrier || node.op == Op::count_threads;
}

inline bool is_shared_access(const Kernel& kernel, const Node& node) {
  const Addressing addressing = node.traits().addressing;
  return (addressing == Addressing::logical || addressing == Addressing::physical) &&
         kernel.buffer(node.buffer()).kind == Buffer::Kind::shared;
}

// Whether the node, as the frontend made it, comes from `ti.simt`.
inline bool is_cooperation(const Kernel& kernel, const Node& node) {
  return node.traits().convergent || node.op == Op::fence || is_shared_access(kernel, node);
}

// Of a local or a shared buffer.
inline std::int64_t scalar_count(const Buffer& buffer) {
  std::int64_t count = buffer.element.count();
  for (const std::int64_t extent : buffer.extents) count *= extent;
  return count;
}

}  // namespace taichi_lite::ir
