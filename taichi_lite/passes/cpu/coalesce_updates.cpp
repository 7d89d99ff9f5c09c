#include "taichi_lite/passes/cpu/coalesce_updates.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Each value that waits holds a register or a stack slot.
constexpr int waiting_limit = 128;
constexpr int run_bytes = 16;

// Nothing else in the task touches a copied target, so its updates may wait for one another.
class UpdateCoalescer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  struct Group {
    const Node* first;
    std::map<std::int64_t, Value> addends;  // by displacement
  };

  void rewrite_body(const Region& region) override {
    Rewriter::rewrite_body(region);
    flush();
  }

  void rewrite(const Node& node) override {
    if (node.op == Op::update && node.sharing == Sharing::copied && node.atomic == AtomicOp::add &&
        bit_width(node.dtype()) >= 32) {
      add(node);
      return;
    }
    if (node.category() == Category::control) flush();
    copy(node);
  }

  void add(const Node& update) {
    auto group = std::ranges::find_if(groups_, [&](const Group& held) {
      return held.first->buffer() == update.buffer() &&
             PhysicalAccess(*held.first).address() == PhysicalAccess(update).address();
    });
    if (group == groups_.end()) group = groups_.insert(group, {&update});
    Value& addend = group->addends[update.immediate];
    const Value value = mapped(PhysicalAccess(update).value());
    addend = addend == nullptr ? value : builder().binary(Op::add, addend, value);
    if (++waiting_ == waiting_limit) flush();
  }

  // Runs are as long as a power of two, and fill one small vector at most.
  void emit(const Group& group) {
    const Node& model = *group.first;
    builder().set_location(model.location);
    for (auto next = group.addends.begin(); next != group.addends.end();) {
      Attributes attributes = model;
      attributes.immediate = next->first;
      int length = 1;
      while (length < run_bytes / byte_size(model.dtype()) &&
             group.addends.contains(next->first + length))
        ++length;
      Values run;
      for (unsigned left = std::bit_floor(static_cast<unsigned>(length)); left > 0; --left)
        run.push_back((next++)->second);
      builder().update(mapped_address(model), attributes, run);
    }
  }

  void flush() {
    const int location = builder().location();
    for (const Group& group : std::exchange(groups_, {})) emit(group);
    builder().set_location(location);
    waiting_ = 0;
  }

  std::vector<Group> groups_;
  int waiting_ = 0;
};

}  // namespace

void coalesce_updates(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (!task.copied.empty()) task.graph = UpdateCoalescer(*task.graph).run();
  }
}

}  // namespace taichi_lite::passes
