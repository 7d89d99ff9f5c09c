// The base of the passes that write out every trip of a loop.
#pragma once

#include <cstdint>

#include "taichi_lite/ir/rewriter.h"

namespace taichi_lite::passes {

class Unroller : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

 protected:
  // For a serial loop with one exit, which it takes after so many trips.
  void unroll(const ir::Node& node, std::int64_t trips) {
    const ir::Loop loop(node);
    replace(loop.carried(), mapped(loop.initial()));
    for (std::int64_t trip = 0;; ++trip) {
      for (const ir::Node* inner : loop.body().body) {
        if (inner->op != ir::Op::exit_if) {
          visit(*inner);
        } else if (trip == trips) {
          return replace(node.results, mapped(ir::Exit(*inner).results()));
        }
      }
      replace(loop.carried(), mapped(loop.next()));
    }
  }
};

}  // namespace taichi_lite::passes
