// What a kernel does to the nodes of a tree: the untyped side of the Builder's statements.
#pragma once

#include <cstdint>
#include <span>

#include "taichi_lite/dsl/buffer.h"
#include "taichi_lite/dsl/tree.h"

namespace taichi_lite::dsl::detail {

// The indices of a node's cell, or of a list without its own axis. The frontend counts them.
using Cell = Subscript<dynamic_rank>;

BufferHandle buffer_of(Trace& trace, const FieldHandle& field, Where where);

Term is_active(Trace& trace, const NodeHandle& node, const Cell& cell);
void activate(Trace& trace, const NodeHandle& node, const Cell& cell);
void deactivate(Trace& trace, const NodeHandle& node, const Cell& cell);
void deactivate_all(Trace& trace, const NodeHandle& node, Where where);
void no_activate(Trace& trace, const NodeHandle& node, Where where);

Term length(Trace& trace, const NodeHandle& list, const Cell& cell);
Term append(Trace& trace, const NodeHandle& list, const Cell& cell, std::span<const Term> values);

}  // namespace taichi_lite::dsl::detail
