// Copies of what is active in a sparse tree, and of the values there, for a tape to go back to.
//
// They take memory for the active blocks only. Each remembers a block by the cell that held it, so
// it can be put back after the blocks' numbers have been given to other cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "shared_chunks.h"
#include "taichi_lite/runtime/sparse/host_columns.h"

namespace taichi_lite::sparse {

// The blocks that were active.
class SavedBlocks {
 public:
  // For each pool, the number that each saved block has now. It is `zero_block` if there is none.
  using Numbers = std::vector<std::vector<std::int32_t>>;

  // Takes the pools at and above this node, or all of them for the root.
  void read(HostColumns& columns, int node);
  void share_with(const SavedBlocks& earlier);
  [[nodiscard]] Numbers find(HostColumns& columns) const { return match(columns, false); }
  // Activates those that are missing.
  [[nodiscard]] Numbers claim(HostColumns& columns) const { return match(columns, true); }

 private:
  struct Block {
    std::int32_t number;
    std::int64_t owner;

    bool operator==(const Block&) const = default;
  };

  [[nodiscard]] Numbers match(HostColumns& columns, bool claims) const;

  std::vector<SharedChunks<Block>> pools_;  // for each node
};

// One scalar in each item of a column. Only those that are not zero are kept.
class SavedScalars {
 public:
  SavedScalars(int column, std::int64_t offset, int bytes)
      : column_(column), offset_(offset), bytes_(bytes) {}

  void read(HostColumns& columns);
  void share_with(const SavedScalars& earlier);
  void zero(HostColumns& columns) const;
  // Writes the kept scalars where the column has a zero.
  void write(HostColumns& columns, const SavedBlocks::Numbers& numbers) const;
  [[nodiscard]] bool equal(HostColumns& columns, const SavedBlocks::Numbers& numbers) const;

  [[nodiscard]] int column() const { return column_; }

 private:
  struct Run {
    std::int64_t first;  // the run lies within one block
    std::int64_t count;

    bool operator==(const Run&) const = default;
  };

  template <typename Visitor>
  void for_each_stored(HostColumns& columns, const Visitor& visit) const;
  template <typename Visitor>
  void for_each_kept(HostColumns& columns, const SavedBlocks::Numbers& numbers,
                     const Visitor& visit) const;

  int column_;
  std::int64_t offset_;
  int bytes_;
  std::int64_t count_ = 0;
  SharedChunks<Run> runs_;
  SharedChunks<std::byte> values_;
};

// Which cells of a tree are active, and how long its lists are.
class SavedActivity {
 public:
  explicit SavedActivity(std::shared_ptr<Tree> tree);

  // With another of the same tree. Where a field has an axis for time, each step's copy then takes
  // memory for that step's cells alone.
  void share_with(const SavedActivity& earlier);

  // A cell that is active both now and afterwards keeps its values. Any other holds zeros.
  void restore() const;

 private:
  std::shared_ptr<Tree> tree_;
  SavedBlocks blocks_;
  std::vector<SavedScalars> marks_;  // of each mask, and of each list's lengths
};

// The values of one scalar component of a sparse field.
class SavedComponent {
 public:
  SavedComponent(std::shared_ptr<Tree> tree, SavedScalars place);

  // Neither of these activates a cell. The second leaves alone what is not zero now.
  void restore() const { put_back(true); }
  void restore_over_zeros() const { put_back(false); }
  // Whether every element reads as it did, be it active or not.
  [[nodiscard]] bool is_current() const;

 private:
  void put_back(bool replaces) const;

  std::shared_ptr<Tree> tree_;
  SavedBlocks blocks_;
  SavedScalars values_;
};

}  // namespace taichi_lite::sparse
