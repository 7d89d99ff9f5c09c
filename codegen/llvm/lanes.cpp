// The ops that look across the lanes of a vector, or take it apart.
#include <algorithm>
#include <bit>
#include <unordered_set>

#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/codegen/llvm/shuffles.h"

namespace taichi_lite::codegen {
namespace {

using ir::Op;
using llvm::Value;

// Up to this many nodes over all lanes, taking vectors apart in registers beats a loop.
constexpr int unroll_limit = 128;

bool is_all_lanes(ir::Value mask) { return mask->is_constant() && mask->bits() != 0; }

// An i32 with one bit for each lane.
Value* lane_bits(Emitter& emitter, ir::Value mask) {
  llvm::IRBuilder<>& b = emitter.builder;
  llvm::Type* packed = b.getIntNTy(static_cast<unsigned>(emitter.options.lanes));
  return b.CreateZExt(b.CreateBitCast(emitter.to_condition(emitter.value(mask, true)), packed),
                      b.getInt32Ty());
}

Value* lowest_lane(llvm::IRBuilder<>& b, Value* bits) {
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, b.getTrue());
}

Value* extract(Emitter& emitter, ir::Value vector, Value* lane) {
  Value* scalar = emitter.builder.CreateExtractElement(emitter.value(vector, true), lane);
  return vector->dtype() == DType::u1 ? emitter.to_condition(scalar) : scalar;
}

bool is_worth_unrolling(const ir::Node& node, int lanes) {
  int size = 0;
  walk(node.regions[0], [&](const ir::Node& inner) {
    // A locked instruction takes far longer than the loop around it.
    const bool locks = inner.op == Op::update && inner.sharing == ir::Sharing::shared;
    size += inner.regions.empty() && !locks ? 1 : unroll_limit;
  });
  return is_all_lanes(ir::PerLane(node).mask()) && node.results.empty() &&
         size * lanes <= unroll_limit;
}

void emit_unrolled(Emitter& emitter, const ir::Node& node) {
  const ir::Region& body = node.regions[0];
  for (int lane = 0; lane < emitter.options.lanes; ++lane) {
    for (std::size_t k = 0; k < body.arguments.size(); ++k) {
      emitter.define(body.arguments[k],
                     extract(emitter, ir::PerLane(node).vectors()[k],
                             emitter.builder.getInt32(static_cast<std::uint32_t>(lane))));
    }
    emitter.emit_region(body);
  }
}

// Arguments of a `per_lane` region that wait on the stack with each lane's scalars side by side.
struct Spill {
  ir::Values arguments;
  llvm::AllocaInst* slot = nullptr;
};

// The addends of a run share a slot, so that one load fetches them. Other arguments have their own.
std::vector<Spill> group_arguments(const ir::Region& body, int lanes) {
  std::vector<Spill> spills;
  std::unordered_set<ir::Value> left(body.arguments.begin(), body.arguments.end());
  walk(body, [&](const ir::Node& node) {
    if (node.op != Op::update || node.sharing != ir::Sharing::exclusive) return;
    const auto addends = ir::PhysicalAccess(node).data();
    if (std::ssize(addends) > lanes) return;
    if (!std::ranges::all_of(addends, [&](ir::Value value) { return left.contains(value); }))
      return;
    for (const ir::Value addend : addends) left.erase(addend);
    spills.push_back({ir::Values(addends.begin(), addends.end())});
  });
  for (const ir::Value argument : body.arguments) {
    if (left.contains(argument)) spills.push_back({{argument}});
  }
  return spills;
}

// Stores the vectors as soon as they exist, so that they do not hold registers until the loop.
void store_spill(Emitter& emitter, const ir::Node& node, Spill& spill) {
  llvm::IRBuilder<>& b = emitter.builder;
  const ir::Values& arguments = node.regions[0].arguments;
  Vectors vectors;
  llvm::Instruction* last = nullptr;
  for (const ir::Value argument : spill.arguments) {
    const auto position =
        static_cast<std::size_t>(std::ranges::find(arguments, argument) - arguments.begin());
    vectors.push_back(emitter.value(ir::PerLane(node).vectors()[position], true));
    auto* definition = llvm::dyn_cast<llvm::Instruction>(vectors.back());
    if (definition == nullptr || definition->getParent() != b.GetInsertBlock() ||
        llvm::isa<llvm::PHINode>(definition))
      continue;
    if (last == nullptr || last->comesBefore(definition)) last = definition;
  }
  const llvm::IRBuilderBase::InsertPointGuard guard(b);
  if (last != nullptr) b.SetInsertPoint(b.GetInsertBlock(), std::next(last->getIterator()));
  const DType dtype = spill.arguments[0]->dtype();
  llvm::Type* type = emitter.stored_type(dtype, true);
  spill.slot = emitter.add_stack_slot(llvm::ArrayType::get(type, vectors.size()));
  unsigned next = 0;
  for (Value* vector : interleave_blocks(b, vectors)) {
    b.CreateStore(emitter.to_stored(vector, dtype), b.CreateConstGEP1_32(type, spill.slot, next++));
  }
}

// Where `interleave_blocks` has put one lane's scalars.
Value* row_of(Emitter& emitter, const Spill& spill, Value* lane) {
  llvm::IRBuilder<>& b = emitter.builder;
  const DType dtype = spill.arguments[0]->dtype();
  const auto lanes = static_cast<std::uint64_t>(emitter.options.lanes);
  const std::uint64_t count = spill.arguments.size();
  const std::uint64_t side = std::min<std::uint64_t>(lanes, block_bits / (8 * byte_size(dtype)));
  Value* position = lane;
  if (count > 1) {
    Value* within = b.CreateAnd(lane, side - 1);
    Value* scalar = b.CreateShl(within, std::countr_zero(count));
    Value* vector = b.CreateLShr(scalar, std::countr_zero(side));
    position = b.CreateAdd(b.CreateShl(vector, std::countr_zero(lanes)),
                           b.CreateAdd(b.CreateSub(lane, within), b.CreateAnd(scalar, side - 1)));
  }
  return b.CreateGEP(emitter.stored_type(dtype), spill.slot, position);
}

void emit_lane_loop(Emitter& emitter, const ir::Node& node) {
  llvm::IRBuilder<>& b = emitter.builder;
  const ir::Region& body = node.regions[0];
  std::vector<Spill> inputs = group_arguments(body, emitter.options.lanes);
  std::vector<llvm::AllocaInst*> outputs;
  for (Spill& input : inputs) store_spill(emitter, node, input);
  for (const ir::Value result : node.results) {
    outputs.push_back(emitter.add_stack_slot(emitter.stored_type(result->dtype(), true)));
    b.CreateStore(llvm::Constant::getNullValue(outputs.back()->getAllocatedType()), outputs.back());
  }

  // The state is the next lane if all are active, and otherwise the bits of those still to run.
  const bool all = is_all_lanes(ir::PerLane(node).mask());
  Value* start = all ? b.getInt64(0)
                     : b.CreateZExt(lane_bits(emitter, ir::PerLane(node).mask()), b.getInt64Ty());
  Value* finish = b.getInt64(all ? static_cast<std::uint64_t>(emitter.options.lanes) : 0);
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* top = emitter.add_block("lane");
  llvm::BasicBlock* after = emitter.add_block("endlanes");
  b.CreateCondBr(b.CreateICmpNE(start, finish), top, after);
  b.SetInsertPoint(top);
  llvm::PHINode* state = b.CreatePHI(b.getInt64Ty(), 2);
  Value* lane = all ? state : lowest_lane(b, state);
  for (const Spill& input : inputs)
    emitter.define_on_stack(input.arguments, row_of(emitter, input, lane));
  emitter.emit_region(body);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    // These stay in registers. A vector cannot be loaded from scalars until they, and so all
    // earlier stores, have left the core.
    const auto lanes = static_cast<unsigned>(emitter.options.lanes);
    Value* is_own = b.CreateICmpEQ(b.CreateStepVector(emitter.stored_type(DType::i32, true)),
                                   b.CreateVectorSplat(lanes, b.CreateTrunc(lane, b.getInt32Ty())));
    Value* scalar = emitter.to_stored(emitter.value(body.yields[k]), body.yields[k]->dtype());
    Value* others = b.CreateLoad(outputs[k]->getAllocatedType(), outputs[k]);
    b.CreateStore(b.CreateSelect(is_own, b.CreateVectorSplat(lanes, scalar), others), outputs[k]);
  }
  Value* next = all ? b.CreateAdd(state, b.getInt64(1))
                    : b.CreateAnd(state, b.CreateSub(state, b.getInt64(1)));
  state->addIncoming(start, before);
  state->addIncoming(next, b.GetInsertBlock());
  forbid_unrolling(b.CreateCondBr(b.CreateICmpNE(next, finish), top, after));
  after->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(after);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const ir::Value result = node.results[k];
    emitter.define(result,
                   emitter.from_stored(b.CreateLoad(outputs[k]->getAllocatedType(), outputs[k]),
                                       result->dtype()));
  }
}

}  // namespace

Value* emit_cross_lane(Emitter& emitter, const ir::Node& node) {
  llvm::IRBuilder<>& b = emitter.builder;
  if (node.op == Op::any_lane) return b.CreateIsNotNull(lane_bits(emitter, node.operand()));
  if (node.op == Op::first_lane) {
    const ir::Value mask = ir::FirstLane(node).mask();
    return extract(emitter, ir::FirstLane(node).value(),
                   mask->is_constant() ? b.getInt32(0) : lowest_lane(b, lane_bits(emitter, mask)));
  }
  if (node.op == Op::count_lanes)
    return b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, lane_bits(emitter, node.operand()));
  if (node.op == Op::pack_lanes) {
    Value* vector = emitter.value(ir::PackLanes(node).value());
    Value* active = emitter.to_condition(emitter.value(ir::PackLanes(node).mask(), true));
    // Some processors wait for the register's old contents unless they are the vector's own.
    return b.CreateIntrinsic(llvm::Intrinsic::experimental_vector_compress, {vector->getType()},
                             {vector, active, vector});
  }
  const int lanes = emitter.options.lanes;
  const auto distance = static_cast<int>(node.immediate);
  const auto partner = [&](int lane) {
    return node.op == Op::swap_lanes ? lane ^ distance : (lane - distance) & (lanes - 1);
  };
  return shuffle(b, emitter.value(node.operand()), lanes, partner);
}

void emit_per_lane(Emitter& emitter, const ir::Node& node) {
  is_worth_unrolling(node, emitter.options.lanes) ? emit_unrolled(emitter, node)
                                                  : emit_lane_loop(emitter, node);
}

}  // namespace taichi_lite::codegen
