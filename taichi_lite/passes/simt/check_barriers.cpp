#include "taichi_lite/passes/simt/check_barriers.h"

#include <array>

#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class BarrierChecker : public Rewriter {
 public:
  BarrierChecker(Kernel& kernel, const Graph& graph)
      : Rewriter(graph), kernel_(kernel), body_(analysis::parallel_loop(graph).regions[0]) {}

 private:
  Value count_present() { return count_threads({&builder(), builder().boolean(true)}).value; }

  void rewrite_body(const Region& region) override {
    if (&region == &body_) threads_ = count_present();
    for (const Node* node : region.body) {
      if (&region != &body_ && is_block_barrier(*node) && !node->relaxed) check(*node);
      visit(*node);
    }
  }

  void check(const Node& barrier) {
    GraphBuilder& b = builder();
    b.set_location(barrier.location);
    std::vector<Message>& messages = kernel_.signature.messages;
    messages.push_back({{{"only "},
                         {"", DType::i32},
                         {" of the block's "},
                         {"", DType::i32},
                         {" threads reach this barrier; move it out of the branch or loop that "
                          "the others skip"}},
                        kernel_.locations[static_cast<std::size_t>(barrier.location)]});
    const Value present = count_present();
    b.check(b.binary(Op::equal, present, threads_), static_cast<int>(messages.size()) - 1,
            std::array{present, threads_});
  }

  Kernel& kernel_;
  const Region& body_;
  Value threads_ = nullptr;
};

}  // namespace

void check_barriers(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 1) task.graph = BarrierChecker(kernel, *task.graph).run();
  }
}

}  // namespace taichi_lite::passes
