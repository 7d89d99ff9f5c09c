#include "taichi_lite/passes/simt/clear_shared_arrays.h"

#include <array>
#include <set>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

class ArrayClearer : public Rewriter {
 public:
  ArrayClearer(const Kernel& kernel, const Task& task)
      : Rewriter(*task.graph),
        kernel_(kernel),
        body_(analysis::parallel_loop(source()).regions[0]),
        threads_(task.threads_per_block) {}

 private:
  void rewrite_body(const Region& region) override {
    if (&region == &body_) {
      // On a GPU, the same threads and memory may just have served another block.
      builder().barrier();
      for (const int number : analysis::shared_buffers(kernel_, body_)) clear(number);
      builder().barrier();
    }
    Rewriter::rewrite_body(region);
  }

  void clear(int number) {
    GraphBuilder& b = builder();
    const Buffer& array = kernel_.buffer(number);
    const Attributes subject{.subject = Subject::buffer(number)};
    const Scalar size{&b, b.integer(DType::i32, scalar_count(array))};
    b.loop({size.constant(0).value}, [&](const Values& carried) -> Values {
      const Scalar done{&b, carried[0]};
      b.exit_if(b.binary(Op::less_equal, size.value, done.value), {});
      const Scalar at = threads_ == 1 ? done : done + thread_in_block(b);
      b.when(scalar_count(array) % threads_ == 0 ? b.boolean(true) : (at < size).value, [&] {
        b.write({b.leaf(Op::shared_base, Type::pointer(), subject), at.value}, b.boolean(true),
                subject, std::array{b.constant(array.dtype, 0)});
      });
      return {(done + threads_).value};
    });
  }

  const Kernel& kernel_;
  const Region& body_;
  int threads_;
};

}  // namespace

void clear_shared_arrays(Kernel& kernel) {
  for (Task& task : kernel.tasks) {
    if (task.threads_per_block > 0 && !analysis::shared_buffers(kernel, task.graph->root).empty())
      task.graph = ArrayClearer(kernel, task).run();
  }
}

}  // namespace taichi_lite::passes
