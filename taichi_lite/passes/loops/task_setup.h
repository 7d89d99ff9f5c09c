// The code that sizes a parallel task before the runtime shares it out.
#pragma once

#include <memory>

#include "taichi_lite/ir/graph_builder.h"
#include "taichi_lite/ir/kernel.h"
#include "taichi_lite/target.h"

namespace taichi_lite::passes {

// The i64 number of indices within the bounds; zero if there are none.
ir::Value axis_extent(ir::GraphBuilder& builder, ir::Bounds bounds);

// The i64 number of scalars that a target spans.
ir::Value span_count(ir::GraphBuilder& builder, const ir::Kernel& kernel,
                     const ir::CopiedTarget& target);

// The i64 number of scalars from a physical access's pointer on that can all be read, or null if
// that is not known.
ir::Value readable_count(ir::GraphBuilder& builder, const ir::Kernel& kernel, Variant variant,
                         const ir::Node& access);

// Whether so many scalars, from this offset and the read's displacement on, do not all lie within
// that count, which has to be known.
ir::Value is_unreadable(ir::GraphBuilder& builder, const ir::Kernel& kernel, Variant variant,
                        const ir::Node& read, ir::Value offset, std::size_t scalars);

// How many threads to leave work for.
int expected_threads(const Target& target);

// Whether a range may start in the middle of a vector. Where an inner loop has the lanes, threads
// do well to share out even a few iterations.
bool splits_vectors(const ir::Task& task);

// The graph for `Task::setup`, of a task that still has its `parallel` node.
std::shared_ptr<const ir::Graph> build_task_setup(const ir::Kernel& kernel, const ir::Task& task,
                                                  const Target& target);

}  // namespace taichi_lite::passes
