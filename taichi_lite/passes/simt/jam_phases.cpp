#include "taichi_lite/passes/simt/jam_phases.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "taichi_lite/analysis/dependence.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/passes/nests/jammer.h"
#include "taichi_lite/passes/remarks.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

constexpr int most_vectors = 8;
// Each takes an analysis of the whole graph.
constexpr int most_candidates = 16;

// The most values that differ between the vectors in a loop that they can run together.
int count_sums(const Region& region, const NodeMap<bool>& differs) {
  int most = 0;
  for (const Node* node : region.body) {
    if (differs[node]) continue;
    for (const Region& nested : node->regions) {
      const auto sums =
          std::ranges::count_if(nested.arguments, [&](Value v) { return differs[v]; });
      most = std::max({most, static_cast<int>(sums), count_sums(nested, differs)});
    }
  }
  return most;
}

class PhaseJammer : public Jammer {
 public:
  PhaseJammer(const Kernel& kernel, Task& task, Variant variant, const Target& target)
      : Jammer(*task.graph), kernel_(kernel), task_(task), variant_(variant), target_(target) {}

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::loop || !node.independent || !analysis::has_loops(node.regions[0]) ||
        ++candidates_ > most_candidates)
      return copy(node);
    const std::optional<analysis::Counter> counter = analysis::find_counter(node);
    if (!counter) return copy(node);
    const Region& body = Loop(node).body();
    NodeMap<bool> differs = analysis::find_dependence(source(), node, Values{counter->index},
                                                      analysis::Accesses(kernel_, body, variant_));
    const int count = choose_count(body, differs, counter->end->integer().value_or(1));
    if (count == 1) return copy(node);
    remark_once(task_, node.location,
                concatenate(count, " vectors of threads run their inner loop together"));
    GraphBuilder& b = builder();
    b.loop({mapped(counter->begin)}, [&](const Values& at) -> Values {
      b.exit_if(b.binary(Op::less_equal, mapped(counter->end), at[0]), {});
      start_group(counter->index, at[0], count, differs);
      for (const Node* each : body.body) {
        if (each->op != Op::exit_if) jam(*each);
      }
      return {b.binary(Op::add, at[0], b.integer(DType::i32, count))};
    });
  }

  // As many as leave half of the registers for their sums.
  [[nodiscard]] int choose_count(const Region& body, const NodeMap<bool>& differs,
                                 std::int64_t vectors) const {
    const int registers_each = std::max(1, 32 * task_.lanes / target_.vector_bits);
    const int sums = count_sums(body, differs) * registers_each;
    if (sums == 0) return 1;
    const int room = (target_.vector_bits >= 512 ? 16 : 8) / sums;
    int count =
        static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(room, 1, most_vectors))));
    while (vectors % count != 0) count /= 2;
    return limit_by_size(count, body, differs);
  }

  const Kernel& kernel_;
  Task& task_;
  Variant variant_;
  const Target& target_;
  int candidates_ = 0;
};

}  // namespace

void jam_phases(Kernel& kernel, Variant variant, const Target& target) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0 && task.lanes > 1)
      task.graph = PhaseJammer(kernel, task, variant, target).run();
  }
}

}  // namespace taichi_lite::passes
