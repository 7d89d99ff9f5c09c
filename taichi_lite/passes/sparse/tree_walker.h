// Builds the code that finds a cell of a sparse tree, from the root down. It remembers what it has
// found, so that accesses which share a block share the walk to it.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "taichi_lite/passes/sparse/tree_columns.h"

namespace taichi_lite::passes {

// A cell of some node. Its indices count from 0, and have the type of `TreeColumns::math()`.
struct TreeCell {
  sparse::Indices<ir::Value> indices{};
  // An i32, or null. The cell is this many positions after the one that the indices name, within
  // the same tile; see tiles.h. Lanes then share the whole walk.
  ir::Value within = nullptr;
  bool was_appended = false;   // its list has just been lengthened for it
  ir::Value wanted = nullptr;  // a u1, or null. Where it is false, the walk activates nothing

  auto operator<=>(const TreeCell&) const = default;
};

enum class Intent : std::uint8_t {
  read,          // an inactive cell leads to the block of zeros
  settled_read,  // the same, of a field that cannot tell if its block is activated meanwhile
  activate,
  keep_inactive,  // for a write: an inactive cell leads to the discarded block, or does not exist
};

struct Found {
  ir::Value position;  // safe to read at, whether or not the cell exists
  ir::Value exists;    // false where the indices are out of range, or a write must be dropped
};

// How a task runs, and what it does to one tree.
struct TreeTask {
  bool on_gpu = false;
  bool is_serial = false;
  bool changes_tree = true;
  bool deactivates = false;
};

class TreeWalker {
 public:
  TreeWalker(TreeColumns& columns, TreeTask task) : columns_(columns), task_(task), scopes_(1) {}

  [[nodiscard]] TreeColumns& columns() const { return columns_; }
  [[nodiscard]] const TreeTask& task() const { return task_; }
  // The sparse nodes in which the code so far may activate a cell.
  [[nodiscard]] const std::set<int>& activated() const { return activated_; }

  // Where the cell's contents are: its position or, for a pointer, its block's number.
  Found find(int number, const TreeCell& cell, Intent intent);
  // Its position, for a pointer too. The intent applies only to the nodes above.
  Found locate(int number, const TreeCell& cell, Intent intent);
  // Whether an axis of the node first appears below a sparse node. An index on it may then turn out
  // to be out of range only after the walk has activated a cell.
  [[nodiscard]] bool has_late_axes(int node) const;
  // The cell, with `wanted` set if that is so.
  TreeCell for_activation(int number, TreeCell cell);
  // As `ti.activate`, which neither `ti.no_activate` nor a struct-for's own cell holds back.
  void activate(int node, const TreeCell& cell);
  // Whether a write to what `find` gave for a node that is no pointer will be kept.
  [[nodiscard]] ir::Value is_kept(int number, Found found) const;
  ir::Value is_active(int node, const TreeCell& cell);
  ir::Value length(int list, ir::Value head_position);
  // A load from a table or of a list's length, which other threads may be changing.
  ir::Scalar load_shared(const ir::Element& element) const;
  // An atomic on a list's length, which gives the old one.
  ir::Scalar update_length(int list, ir::Value head_position, ir::AtomicOp op, ir::Scalar operand);
  // The cell that holds this one, of a node above.
  TreeCell ancestor_cell(int node, TreeCell cell, int ancestor);

  // Declares the cell that a struct-for is at, and those above it. Writes do not activate them.
  void set_own(int node, const TreeCell& cell, ir::Value contents);
  [[nodiscard]] bool is_own(int node, const TreeCell& cell) const;
  // Declares what `find` would give for a cell of a pointer.
  void set_block(int pointer, const TreeCell& cell, Intent intent, ir::Value block);

  // Declares that an index is in [0, end), which may spare it the test of its range.
  void assume_below(ir::Value index, std::int64_t end) { ends_[index] = end; }

  // What is found within a region is forgotten at its end.
  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }
  void when(ir::Value condition, const std::function<void()>& body);
  // To be called before a loop, whose later trips follow the changes of its earlier ones.
  void before_loop();
  void after_deactivation();
  void note_activation(int node);

 private:
  struct Key {
    int node;
    TreeCell cell;
    std::optional<Intent> intent;  // none for a struct-for's own cell

    auto operator<=>(const Key&) const = default;
  };

  [[nodiscard]] const Found* recall(const Key& key) const;
  [[nodiscard]] bool is_below(ir::Value index, std::int64_t end) const;
  void forget(std::initializer_list<Intent> intents);
  TreeCell parent_cell(int node, const TreeCell& cell);

  Found enter_pointer(int node, Found cell, Intent intent);
  Found enter_mask(int node, Found cell, Intent intent);
  Found enter_list(int list, const TreeCell& cell, Found found, Intent intent);
  ir::Scalar list_index(int list, const TreeCell& cell);
  ir::Scalar is_marked(int node, ir::Value position);

  TreeColumns& columns_;
  TreeTask task_;
  std::vector<std::map<Key, Found>> scopes_;
  std::map<ir::Value, std::int64_t> ends_;
  std::set<int> activated_;
  bool is_explicit_ = false;  // during `activate`
};

}  // namespace taichi_lite::passes
