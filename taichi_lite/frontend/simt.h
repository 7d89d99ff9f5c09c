// Cooperation between the iterations of a parallel loop. Each is a thread, `block_size` consecutive
// ones are a block, and 32 of a block are a warp. Serial code is a block of one thread.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "taichi_lite/frontend/tracer.h"

namespace taichi_lite::frontend {

// For those loops of a finished kernel that use these functions and have no `block_size`.
void set_default_block_size(ir::Kernel& kernel, int threads);

// Gives a buffer, of which each block has its own. It starts as zeros.
int add_shared_array(Tracer& tracer, DType dtype, Shape element, std::vector<std::int64_t> extents);

// Each is an i32: the thread's number in the loop, in its block and in its warp.
Tensor global_thread_index(Tracer& tracer);
Tensor thread_index(Tracer& tracer);
Tensor lane_in_warp(Tracer& tracer);

// Waits for the block. If `is_checked`, debug mode requires that all its threads come.
void sync_block(Tracer& tracer, bool is_checked = true);
// Makes this thread's earlier writes visible to all blocks before its later ones.
void fence_grid(Tracer& tracer);

// A barrier that also gives an i32: whether the predicate holds in all threads, in any, or in how
// many.
enum class BlockVote : std::uint8_t { all, any, count };
Tensor vote_in_block(Tracer& tracer, BlockVote vote, const Tensor& predicate);

// A 32-bit mask of the warp's threads that take part, or nothing for all of those that are here.
// A thread that the mask names is left out if it is not here.
using Members = std::optional<Tensor>;

void sync_warp(Tracer& tracer, const Members& members);

// These give a u32 mask: of the threads that are here, of those in which the predicate holds, and
// of those whose value has the bits of this thread's.
Tensor active_mask(Tracer& tracer);
Tensor ballot(Tracer& tracer, const Members& members, const Tensor& predicate);
Tensor match_any(Tracer& tracer, const Members& members, const Tensor& value);
// The members if they all have the same value, and otherwise 0.
Tensor match_all(Tracer& tracer, const Members& members, const Tensor& value);

// Gives an i32: whether the predicate holds in all members, in any, or in all or none.
enum class WarpVote : std::uint8_t { all, any, unanimous };
Tensor vote_in_warp(Tracer& tracer, WarpVote vote, const Members& members, const Tensor& predicate);

// Takes the value of lane `amount`, or of the lane so far below or above, or of `lane ^ amount`.
// Only five bits of `amount` count. Past the warp's end a thread keeps its own value, and a thread
// that is not here gives zero.
enum class Shuffle : std::uint8_t { index, up, down, butterfly };
Tensor shuffle(Tracer& tracer, Shuffle kind, const Members& members, const Tensor& value,
               const Tensor& amount);

// The rest are among the threads of the warp that are here.

// An i32 that is 1 in the first of them.
Tensor elect(Tracer& tracer);
Tensor broadcast_first(Tracer& tracer, const Tensor& value);
// An i32 that is 1 if `==` holds between all their values.
Tensor all_equal(Tracer& tracer, const Tensor& value);

// Combines the values of all of them, of this one and those before it, or only of those before it.
enum class Extent : std::uint8_t { whole, inclusive, exclusive };
Tensor combine_in_warp(Tracer& tracer, Reduction op, Extent extent, const Tensor& value);

}  // namespace taichi_lite::frontend
