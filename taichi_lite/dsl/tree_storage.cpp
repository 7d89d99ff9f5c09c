#include "taichi_lite/dsl/tree_storage.h"

#include <utility>

namespace taichi_lite::dsl::detail {

void TreeStorage::describe(const std::function<void(Description&)>& change) {
  const std::scoped_lock lock(mutex_);
  if (allocated_) {
    throw Error(ErrorKind::argument,
                "this tree's layout is fixed, since one of its fields or nodes has been used; "
                "declare the whole of a tree first, or start another");
  }
  Description changed = description_;
  change(changed);
  description_ = std::move(changed);
}

const TreeStorage::Allocated& TreeStorage::allocated() {
  const std::scoped_lock lock(mutex_);
  if (allocated_) return *allocated_;
  const Layout& layout = description_.layout;
  Allocated made{description_, device_->allocate(layout.bytes())};
  for (Layout::NodeId id = 0; id < layout.size() && !made.sparse; ++id) {
    if (!layout.is_sparse(id)) continue;
    sparse::SparseLayout described;
    described.extend(layout);
    made.sparse = sparse::Tree::create(device_, std::move(described));
  }
  allocated_ = std::make_unique<const Allocated>(std::move(made));
  return *allocated_;
}

const TreeStorage::Allocated* TreeStorage::if_allocated() {
  const std::scoped_lock lock(mutex_);
  return allocated_.get();
}

}  // namespace taichi_lite::dsl::detail
