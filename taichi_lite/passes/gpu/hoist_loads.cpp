#include "taichi_lite/passes/gpu/hoist_loads.h"

#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/memory/coalesce_accesses.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class RunSplitter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(const Node& node) override {
    if (node.op != Op::read && node.op != Op::write) return copy(node);
    const PhysicalAccess access(node);
    const Address address = mapped_address(node);
    const Value mask = mapped(access.mask());
    Attributes scalar = node;
    for (std::size_t k = 0; k < access.run_length(); ++k, ++scalar.immediate) {
      if (node.op == Op::write) {
        builder().write(address, mask, scalar, Values{mapped(access.data()[k])});
      } else {
        replace(node.results[k], builder().read(address, mask, scalar, node.results[k]->type)[0]);
      }
    }
  }
};

}  // namespace

// A run stands where its first load or its last store stood, and its scalars stay there.
void hoist_loads(Kernel& kernel, Variant variant, const Target& target) {
  coalesce_accesses(kernel, variant, target);
  for (Task& task : kernel.tasks) task.graph = RunSplitter(*task.graph).run();
}

}  // namespace taichi_lite::passes
