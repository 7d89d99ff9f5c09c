// The sparse trees that a module's kernels and fields use, and what of them a save keeps.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "taichi_lite/codegen/aot/exporter.h"
#include "taichi_lite/codegen/aot/field_contents.h"
#include "taichi_lite/runtime/module/manifest.h"

namespace taichi_lite::aot {

// A save keeps each scalar that the kernels use and none of them writes, with all that is active on
// the way to it. It also keeps what is active in a node that they ask about and never activate.
// Only a tree with something to keep is kept alive.
//
// Both ways of adding throw an Error of kind `argument` if a kernel deactivates in a tree, but was
// compiled before the tree gained a column that the module uses. It would not zero that.
class SavedTrees {
 public:
  // Stores a file with these contents, and gives its name.
  using FileSink = std::function<std::string(std::string contents)>;

  // `traced` is one of the source's traces.
  std::vector<KernelRecord::Tree> add_kernel(const ir::Kernel& traced, const KernelSource& source);
  std::vector<FieldRecord::SparseComponent> add_field(const FieldView& field);
  // With what they hold now.
  [[nodiscard]] std::vector<TreeRecord> read(const FileSink& add_file) const;

 private:
  struct Entry {
    std::weak_ptr<sparse::Tree> tree;
    std::shared_ptr<sparse::Tree> kept_alive;
    std::shared_ptr<const sparse::SparseLayout> layout;  // the one with the most columns
    std::map<sparse::ColumnScalar, BitUse> uses;
    std::set<int> asked;  // nodes, like the next
    std::set<int> activated;
    int needed_columns = 0;
    int zeroed_columns = std::numeric_limits<int>::max();  // by every kernel that deactivates

    void note_activation(const ir::Tree& tree_in_kernel, int node);
    // The nodes whose active cells are saved, each with the scalars that are saved in them.
    [[nodiscard]] std::map<int, std::vector<sparse::ColumnScalar>> kept() const;
  };

  int number_of(const std::shared_ptr<sparse::Tree>& tree,
                const std::shared_ptr<const sparse::SparseLayout>& layout);
  void note_fields(const ir::Kernel& traced, const std::vector<KernelRecord::Tree>& trees);
  void note_nodes(const ir::Kernel& traced, const std::vector<KernelRecord::Tree>& trees);
  Entry& entry_of(const std::vector<KernelRecord::Tree>& trees, int tree_in_kernel);
  void check_columns() const;

  std::vector<Entry> entries_;
};

}  // namespace taichi_lite::aot
