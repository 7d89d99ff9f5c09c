#include "taichi_lite/passes/memory/coalesce_accesses.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/uniformity.h"
#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Reads move up to the first of their group and writes move down to the last. The limits bound
// how long that keeps values in registers, and how many groups each access is compared with.
constexpr std::size_t run_limit = 16;
constexpr std::size_t open_limit = 64;
// One load of 128 bits takes this many scalars of 32.
constexpr std::int64_t scalars_in_load = 4;

// Reads or writes of one buffer that share a pointer and an offset, within straight-line code.
struct Group {
  const Node* first = nullptr;
  const Node* last = nullptr;
  std::map<std::int64_t, Values> members;  // by displacement
  // The displacements that were written since the first read of a group of reads.
  std::set<std::int64_t> overwritten;
};

bool shares_offset(const Node& left, const Node& right) {
  return left.buffer() == right.buffer() &&
         PhysicalAccess(left).address() == PhysicalAccess(right).address();
}

class Coalescer : public Rewriter {
 public:
  Coalescer(const Kernel& kernel, const Graph& graph, Variant variant, bool bridges_gaps)
      : Rewriter(graph),
        kernel_(kernel),
        variant_(variant),
        bridges_gaps_(bridges_gaps),
        group_of_(graph, nullptr) {}

 private:
  // Whether the group can still take members after this access, which is not one of them.
  bool survives(Group& group, const Node& access) const {
    const bool of_reads = group.first->op == Op::read;
    if (of_reads && access.op == Op::read) return true;
    if (!analysis::may_alias(kernel_, variant_, group.first->buffer(), access.buffer()))
      return true;
    if (!shares_offset(*group.first, access)) return false;
    // The element next to this thread's is one that another thread writes in the same step.
    if (kernel_.buffer(access.buffer()).kind == Buffer::Kind::shared) return false;
    if (!of_reads) return !group.members.contains(access.immediate);
    if (group_of_[&access] == nullptr) return false;
    // The earlier writes of its group move down with it.
    for (const auto& [displacement, writes] : group_of_[&access]->members) {
      group.overwritten.insert(displacement);
    }
    return true;
  }

  static bool accepts(const Group& group, const Node& access) {
    if (group.first->op != access.op || !shares_offset(*group.first, access)) return false;
    if (group.overwritten.contains(access.immediate)) return false;
    return group.members.size() < run_limit || group.members.contains(access.immediate);
  }

  void admit(const Node& access, std::vector<Group*>& open) {
    Group* joined = nullptr;
    if (access.op != Op::update && kernel_.buffer(access.buffer()).kind != Buffer::Kind::local) {
      const auto found =
          std::ranges::find_if(open, [&](const Group* group) { return accepts(*group, access); });
      joined =
          found != open.end() ? *found : open.emplace_back(&groups_.emplace_back(Group{&access}));
      joined->last = &access;
      joined->members[access.immediate].push_back(&access);
      group_of_[&access] = joined;
    }
    std::erase_if(open, [&](Group* group) { return group != joined && !survives(*group, access); });
    if (open.size() > open_limit) open.erase(open.begin());
  }

  void rewrite_body(const Region& region) override {
    std::vector<Group*> open;
    for (const Node* node : region.body) {
      if (analysis::is_access(*node)) {
        admit(*node, open);
      } else if (!node->is_movable() && !is_pure_branch(*node)) {
        open.clear();
      }
    }
    Rewriter::rewrite_body(region);
  }

  static bool is_pure_branch(const Node& node) {
    if (node.op != Op::branch) return false;
    return std::ranges::all_of(node.regions, [](const Region& side) {
      return std::ranges::all_of(side.body, &Node::is_movable);
    });
  }

  void emit_run(const Node& model, std::int64_t displacement,
                const std::vector<const Values*>& run) {
    Attributes attributes = model;
    attributes.immediate = displacement;
    const Address address = mapped_address(model);
    const Value mask = mapped(PhysicalAccess(model).mask());
    if (model.op == Op::write) {
      Values values;
      for (const Values* writes : run)
        values.push_back(mapped(PhysicalAccess(*writes->back()).value()));
      builder().write(address, mask, attributes, values);
      return;
    }
    const Values joined =
        builder().read(address, mask, attributes, model.results[0]->type, run.size());
    for (std::size_t k = 0; k < run.size(); ++k) {
      if (run[k] == nullptr) continue;
      for (const Value read : *run[k]) replace(read->results[0], joined[k]);
    }
  }

  bool may_have_gaps(const Node& access) {
    const Buffer& buffer = kernel_.buffer(access.buffer());
    if (!bridges_gaps_ || access.op != Op::read || buffer.kind != Buffer::Kind::field ||
        bit_width(buffer.dtype) != 32)
      return false;
    if (!variation_) variation_ = analysis::find_variation(kernel_, source());
    return (*variation_)[PhysicalAccess(access).offset()].varying;
  }

  void rewrite(const Node& node) override {
    const Group* group = group_of_[&node];
    if (group == nullptr) {
      copy(node);
      return;
    }
    if (&node != (node.op == Op::read ? group->first : group->last)) return;
    std::int64_t start = group->members.begin()->first;
    std::vector<const Values*> run;  // null for a gap
    for (const auto& [displacement, accesses] : group->members) {
      const std::int64_t place = displacement - start;
      if (place == std::ssize(run) || (place < scalars_in_load && may_have_gaps(node))) {
        run.resize(static_cast<std::size_t>(place));
      } else {
        emit_run(node, std::exchange(start, displacement), std::exchange(run, {}));
      }
      run.push_back(&accesses);
    }
    emit_run(node, start, run);
  }

  const Kernel& kernel_;
  Variant variant_;
  bool bridges_gaps_;
  std::optional<NodeMap<analysis::Variation>> variation_;  // found when first needed
  std::deque<Group> groups_;
  NodeMap<const Group*> group_of_;
};

}  // namespace

void coalesce_accesses(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks)
    task.graph = Coalescer(kernel, *task.graph, variant, task.parallel && !target.is_gpu).run();
}

}  // namespace taichi_lite::passes
