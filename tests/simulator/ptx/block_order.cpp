#include "ptx/block_order.h"

#include <algorithm>
#include <limits>

namespace simulator {
namespace {

constexpr int none = -1;

struct BasicBlock {
  std::size_t begin = 0;
  std::size_t end = 0;
  int target = none;
  int fallthrough = none;
};

std::vector<BasicBlock> split(const std::vector<Instruction>& code) {
  std::vector<bool> starts(code.size() + 1);
  starts[0] = true;
  for (std::size_t index = 0; index < code.size(); ++index) {
    const Flow flow = code[index].flow;
    if (flow == Flow::branch) starts[code[index].immediate] = true;
    if (flow == Flow::branch || flow == Flow::exit) starts[index + 1] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<int> block_at(code.size());
  for (std::size_t index = 0; index < code.size(); ++index) {
    if (starts[index]) blocks.push_back({index});
    blocks.back().end = index + 1;
    block_at[index] = static_cast<int>(blocks.size()) - 1;
  }
  for (BasicBlock& block : blocks) {
    const Instruction& last = code[block.end - 1];
    if (last.flow == Flow::branch) block.target = block_at[last.immediate];
    if (last.is_guarded() || (last.flow != Flow::branch && last.flow != Flow::exit)) {
      block.fallthrough = block_at[block.end];
    }
  }
  return blocks;
}

// A weak topological order: the strongly connected components in topological order, each with its
// header first and the rest ordered in the same way.
class Ordering {
 public:
  explicit Ordering(const std::vector<BasicBlock>& blocks)
      : blocks_(blocks), depth_(blocks.size(), unvisited) {
    place({0});
  }

  struct Entry {
    int block;
    bool is_latch;  // the jump back to `block` that ends its loop
  };
  std::vector<Entry> entries;

 private:
  static constexpr int unvisited = 0;
  static constexpr int finished = std::numeric_limits<int>::max();
  using Component = std::vector<int>;

  // Tarjan's algorithm, which finds components in reverse topological order.
  int visit(int block, std::vector<Component>& components) {
    stack_.push_back(block);
    const int own = depth_[block] = static_cast<int>(stack_.size());
    int lowest = own;
    for (const int next : {blocks_[block].target, blocks_[block].fallthrough}) {
      if (next == none) continue;
      lowest = std::min(lowest, depth_[next] == unvisited ? visit(next, components) : depth_[next]);
    }
    if (lowest < own) return lowest;
    for (const int member : components.emplace_back(stack_.begin() + own - 1, stack_.end())) {
      depth_[member] = finished;
    }
    stack_.resize(own - 1);
    return finished;
  }

  void place(const Component& roots) {
    std::vector<Component> components;
    for (const int root : roots) depth_[root] = unvisited;
    for (const int root : roots) {
      if (depth_[root] == unvisited) visit(root, components);
    }
    std::ranges::reverse(components);
    for (const Component& component : components) {
      const int header = component.front();
      entries.push_back({header, false});
      if (component.size() == 1 && blocks_[header].target != header) continue;
      place({component.begin() + 1, component.end()});
      entries.push_back({header, true});
    }
  }

  const std::vector<BasicBlock>& blocks_;
  std::vector<int> depth_;
  std::vector<int> stack_;
};

}  // namespace

std::vector<Instruction> order_blocks(const std::vector<Instruction>& code) {
  const std::vector<BasicBlock> blocks = split(code);
  const std::vector<Ordering::Entry> entries = Ordering(blocks).entries;
  std::vector<int> entry_of(blocks.size(), none);
  std::vector<int> latch_of(blocks.size(), none);
  for (int index = 0; index < std::ssize(entries); ++index) {
    (entries[index].is_latch ? latch_of : entry_of)[entries[index].block] = index;
  }

  // Branches first name an entry, and then its position.
  std::vector<Instruction> result;
  std::vector<std::int64_t> positions;
  for (int index = 0; index < std::ssize(entries); ++index) {
    positions.push_back(std::ssize(result));
    const auto forward = [&](int next) {
      return entry_of[next] > index ? entry_of[next] : latch_of[next];
    };
    if (entries[index].is_latch) {
      result.push_back({.flow = Flow::branch, .immediate = entry_of[entries[index].block]});
      continue;
    }
    const BasicBlock& block = blocks[entries[index].block];
    result.insert(result.end(), code.data() + block.begin, code.data() + block.end);
    if (block.target != none) {
      result.back().immediate = forward(block.target);
      if (block.fallthrough == none && result.back().immediate == index + 1) result.pop_back();
    }
    if (block.fallthrough != none && forward(block.fallthrough) != index + 1) {
      result.push_back({.flow = Flow::branch, .immediate = forward(block.fallthrough)});
    }
  }
  for (Instruction& instruction : result) {
    if (instruction.flow == Flow::branch) instruction.immediate = positions[instruction.immediate];
  }
  return result;
}

}  // namespace simulator
