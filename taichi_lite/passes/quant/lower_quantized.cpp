#include "taichi_lite/passes/quant/lower_quantized.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "taichi_lite/analysis/effects.h"
#include "taichi_lite/analysis/loops.h"
#include "taichi_lite/analysis/unique_addresses.h"
#include "taichi_lite/ir/rewriter.h"
#include "taichi_lite/passes/quant/codec.h"
#include "taichi_lite/passes/quant/find_members.h"
#include "taichi_lite/passes/quant/slice_bits.h"
#include "taichi_lite/passes/quant/word_loops.h"

namespace taichi_lite::passes {
namespace {

using namespace ir;

// Stores to one word that are not made yet.
struct Delayed {
  Values indices;
  bool keeps_inactive = false;
  int location = 0;
  std::vector<Assignment> assignments = {};
};

class MemberLowerer : public Rewriter {
 public:
  MemberLowerer(const MemberGraph& members, bool is_serial)
      : Rewriter(*members.graph), words_(members.words) {
    std::map<int, Values> accesses;
    walk(source().root, [&](const Node& node) {
      if (analysis::is_access(node)) accesses[node.buffer()].push_back(&node);
      if (node.op == Op::atomic && node.used) may_be_locks_.insert(node.buffer());
    });
    if (is_serial || !analysis::has_parallel_loop(source())) return;
    const NodeMap<bool> invariant = analysis::invariant_values(source());
    const Node& loop = analysis::parallel_loop(source());
    for (const auto& [buffer, words] : words_) {
      if (!analysis::changes_are_disjoint(loop, accesses[buffer], invariant))
        shared_.insert(buffer);
    }
  }

 private:
  void rewrite_body(const Region& region) override {
    Rewriter::rewrite_body(region);
    flush_all();
  }

  void rewrite(const Node& node) override {
    const bool is_access = analysis::is_access(node);
    if (is_access && may_be_locks_.contains(node.buffer()) && !is_own(node.buffer())) flush_all();
    if (!is_access || !words_.contains(node.buffer())) return keep(node);
    if (node.op == Op::load) return replace(&node, load(node));
    if (node.op == Op::store) return delay(node, mapped(LogicalAccess(node).value()));
    const Values data = mapped(LogicalAccess(node).data());
    if (!is_own(node.buffer())) return replace(&node, update_shared(node, data));
    const Value old = load(node);
    delay(node, apply_atomic(builder(), node.atomic, old, data));
    replace(&node, old);
  }

  // Delayed stores may pass a node that nothing could tell their order by.
  void keep(const Node& node) {
    GraphBuilder& b = builder();
    if (node.op == Op::check && !delayed_.empty()) {
      // So that debug mode rounds as any other does, only a failure separates the stores.
      b.when(b.unary(Op::bit_not, mapped(Check(node).condition())), [&] {
        for (const auto& [buffer, stores] : delayed_) emit(buffer, stores);
      });
    } else if (!node.is_movable() && node.op != Op::load && node.op != Op::store) {
      flush_all();
    }
    copy(node);
  }

  [[nodiscard]] bool is_own(int buffer) const {
    return words_.contains(buffer) && !shared_.contains(buffer);
  }

  Codec codec_of(int buffer) { return {builder(), *words_.at(buffer).word}; }

  Element word_at(int buffer, Values indices, bool keeps_inactive) {
    const auto [number, word] = words_.at(buffer);
    return {builder(),          number,        word->dtype, builder().integer(DType::i32, 0),
            std::move(indices), keeps_inactive};
  }

  Element word_of(const Node& access) {
    return word_at(access.buffer(), mapped(LogicalAccess(access).indices()), access.keeps_inactive);
  }

  Value position_of(const Node& access) { return mapped(LogicalAccess(access).component()); }

  // An update of `v[i]` reads each component before the exponent has changed for the others.
  bool needs_delayed_stores(const Node& access) {
    const auto found = delayed_.find(access.buffer());
    if (found == delayed_.end()) return false;
    const quant::Word& word = *words_.at(access.buffer()).word;
    const Value position = position_of(access);
    return std::ranges::any_of(found->second.assignments, [&](const Assignment& store) {
      if (!position->is_constant() || !store.position->is_constant()) return true;
      const auto member = [&](Value at) { return word.at(static_cast<int>(at->bits())); };
      return position == store.position ||
             (access.op == Op::load &&
              member(position).shares_exponent_with(member(store.position)));
    });
  }

  Value load(const Node& access) {
    if (needs_delayed_stores(access)) flush(access.buffer());
    return codec_of(access.buffer()).decode(word_of(access).load(), position_of(access));
  }

  void delay(const Node& access, Value number) {
    const Delayed fresh{mapped(LogicalAccess(access).indices()), access.keeps_inactive,
                        access.location};
    const Value position = position_of(access);
    if (const auto found = delayed_.find(access.buffer()); found != delayed_.end()) {
      const Delayed& earlier = found->second;
      if (earlier.indices != fresh.indices || earlier.keeps_inactive != fresh.keeps_inactive ||
          !position->is_constant() || !earlier.assignments[0].position->is_constant())
        flush(access.buffer());
    }
    auto& assignments = delayed_.try_emplace(access.buffer(), fresh).first->second.assignments;
    std::erase_if(assignments, [&](const Assignment& each) { return each.position == position; });
    assignments.push_back({position, number});
  }

  void flush(int buffer) {
    if (const auto stores = delayed_.extract(buffer)) emit(buffer, stores.mapped());
  }

  void flush_all() {
    for (const auto& [buffer, stores] : std::exchange(delayed_, {})) emit(buffer, stores);
  }

  void emit(int buffer, const Delayed& stores) {
    GraphBuilder& b = builder();
    const int location = b.location();
    b.set_location(stores.location);
    const Element word = word_at(buffer, stores.indices, stores.keeps_inactive);
    const auto assigned = [&](Value old) {
      return codec_of(buffer).assign(old, stores.assignments);
    };
    if (std::ssize(stores.assignments) == words_.at(buffer).word->size()) {
      word.store(assigned(b.constant(word.dtype, 0)));
    } else if (is_own(buffer)) {
      word.store(assigned(word.load()));
    } else {
      swap(word, !may_be_locks_.contains(buffer), assigned);
    }
    b.set_location(location);
  }

  // Changes the word when no other thread has changed it meanwhile, and gives what it was.
  Value swap(const Element& word, bool relaxed, const std::function<Value(Value)>& change) {
    GraphBuilder& b = builder();
    return b.loop({word.load()}, [&](const Values& old) -> Values {
      const Value found = word.update({.atomic = AtomicOp::compare_exchange, .relaxed = relaxed},
                                      std::array{old[0], change(old[0])});
      b.exit_if(b.binary(Op::equal, found, old[0]), {found});
      return {found};
    })[0];
  }

  Value update_shared(const Node& atomic, const Values& data) {
    GraphBuilder& b = builder();
    flush_all();
    const Element word = word_of(atomic);
    const Codec codec = codec_of(atomic.buffer());
    const Assignment operand{position_of(atomic), data.back()};
    const quant::Format& format = codec.format(operand.position);
    const auto with = [&](Value old, Value number) {
      return codec.assign(old, std::array{Assignment{operand.position, number}});
    };
    // No bit of these carries into a neighbour, so the word takes the atomic itself.
    if (is_bitwise(atomic.atomic) && format.bits <= bit_width(format.compute)) {
      const Bits neutral = atomic.atomic == AtomicOp::bit_and ? bit_mask(word.dtype) : 0;
      const Value bits = with(b.constant(word.dtype, neutral), operand.number);
      return codec.decode(word.update(atomic, std::array{bits}), operand.position);
    }
    const bool relaxed = atomic.relaxed || !may_be_locks_.contains(atomic.buffer());
    const Value old = swap(word, relaxed, [&](Value bits) {
      if (format.kind == quant::Kind::fixed && atomic.atomic == AtomicOp::add)
        return codec.add_steps(bits, operand);
      const Value number = codec.decode(bits, operand.position);
      const Value changed = apply_atomic(b, atomic.atomic, number, data);
      return b.select(same_bits(b, changed, number), bits, with(bits, changed));
    });
    return codec.decode(old, operand.position);
  }

  const std::map<int, WordsOfMembers>& words_;
  std::set<int> shared_;        // the words that several iterations may write
  std::set<int> may_be_locks_;  // the buffers with an atomic whose result is used
  std::map<int, Delayed> delayed_;
};

}  // namespace

void lower_quantized(Kernel& kernel) {
  const auto is_packed = [](const Buffer& buffer) { return buffer.packed != nullptr; };
  const auto has_words = [](const Domain& domain) { return !domain.per_word.empty(); };
  if (std::ranges::none_of(kernel.buffers, is_packed) &&
      std::ranges::none_of(kernel.domains, has_words))
    return;
  for (Task& task : kernel.tasks) {
    if (task.parallel && !slice_bits(kernel, task)) group_words(kernel, task);
    const MemberGraph members = find_members(kernel, *task.graph);
    if (!members.words.empty())
      task.graph = MemberLowerer(members, !task.parallel || task.in_order).run();
  }
}

}  // namespace taichi_lite::passes
