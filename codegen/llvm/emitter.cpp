#include "taichi_lite/codegen/llvm/emitter.h"

namespace taichi_lite::codegen {

using ir::Op;

Emitter::Emitter(llvm::IRBuilder<>& builder, Platform& platform, const ir::Kernel& kernel,
                 const ir::Graph& graph, EmitterOptions options)
    : builder(builder),
      platform(platform),
      kernel(kernel),
      options(options),
      accesses(kernel, graph.root, options.variant),
      values_(graph, nullptr) {}

void Emitter::emit_region(const ir::Region& region) {
  for (const ir::Node* node : region.body) emit_node(*node);
}

void Emitter::emit_node(const ir::Node& node) {
  if (node.category() == ir::Category::arithmetic) {
    define(&node, emit_arithmetic(*this, node));
    return;
  }
  if (node.category() == ir::Category::cross_lane) {
    define(&node, emit_cross_lane(*this, node));
    return;
  }
  if (node.traits().convergent) {
    define(&node, platform.emit_cooperation(*this, node));
    return;
  }
  switch (node.op) {
    case Op::read: emit_read(*this, node); break;
    case Op::write: emit_write(*this, node); break;
    case Op::update: define(&node, emit_update(*this, node)); break;
    case Op::prefetch: emit_prefetch(*this, node); break;
    case Op::fence:
      builder.CreateFence(node.immediate == 1 ? llvm::AtomicOrdering::SequentiallyConsistent
                                              : llvm::AtomicOrdering::AcquireRelease,
                          options.atomic_scope);
      break;
    case Op::claim_block:
    case Op::release_block: define(&node, platform.emit_block_change(*this, node)); break;
    case Op::print: emit_print(*this, node); break;
    case Op::check: emit_check(*this, node); break;
    case Op::branch: emit_branch(*this, node); break;
    case Op::loop: emit_loop(*this, node); break;
    case Op::exit_if: emit_exit(*this, node); break;
    case Op::scope: emit_scope(*this, node); break;
    case Op::per_lane: emit_per_lane(*this, node); break;
    default: throw InternalError(concatenate("no pass has lowered '", info(node.op).name, "'"));
  }
}

llvm::Value* Emitter::emit_leaf(const ir::Node& leaf) {
  if (leaf.is_constant()) {
    llvm::Constant* bits =
        builder.getIntN(static_cast<unsigned>(bit_width(leaf.dtype())), leaf.bits());
    return builder.CreateBitCast(bits, type(leaf.type));
  }
  if (leaf.op == Op::lane_index && leaf.type.varying)
    return builder.CreateStepVector(type(leaf.type));
  if (leaf.op == Op::local_base || leaf.op == Op::stack_words) {
    const ir::Buffer& buffer = kernel.buffer(leaf.buffer());
    const auto count = static_cast<std::uint32_t>(
        buffer.rank == 0 ? buffer.element.count()
                         : buffer.extents.front() / (buffer.is_call_stack ? options.lanes : 1));
    if (leaf.op == Op::stack_words) return builder.getInt32(count);
    llvm::Type* element = stored_type(buffer.dtype, options.lanes > 1);
    return add_stack_slot(llvm::ArrayType::get(element, count));
  }
  const llvm::IRBuilderBase::InsertPointGuard guard(builder);
  builder.SetInsertPoint(builder.GetInsertBlock()->getParent()->getEntryBlock().getTerminator());
  return platform.emit_input(*this, leaf);
}

void Emitter::define_on_stack(const ir::Values& nodes, llvm::Value* row) {
  for (unsigned k = 0; k < nodes.size(); ++k) on_stack_[nodes[k]] = {row, k};
}

llvm::Value* Emitter::load_together(std::span<const ir::Value> nodes) {
  llvm::Value* row = nullptr;
  for (unsigned k = 0; k < nodes.size(); ++k) {
    const auto place = on_stack_.find(nodes[k]);
    if (place == on_stack_.end() || place->second.position != k ||
        (k > 0 && place->second.row != row))
      return nullptr;
    row = place->second.row;
  }
  const DType dtype = nodes[0]->dtype();
  return builder.CreateAlignedLoad(
      llvm::FixedVectorType::get(stored_type(dtype), static_cast<unsigned>(nodes.size())), row,
      llvm::Align(static_cast<std::uint64_t>(byte_size(dtype))));
}

llvm::Value* Emitter::value(ir::Value node) {
  if (const auto place = on_stack_.find(node); place != on_stack_.end()) {
    llvm::Type* scalar = stored_type(node->dtype());
    llvm::Value* address =
        builder.CreateConstGEP1_32(scalar, place->second.row, place->second.position);
    return from_stored(builder.CreateLoad(scalar, address), node->dtype());
  }
  if (values_[node] == nullptr) values_[node] = emit_leaf(*node);
  return values_[node];
}

llvm::Value* Emitter::value(ir::Value node, bool varying) {
  llvm::Value* emitted = value(node);
  if (!varying || node->type.varying) return emitted;
  if (node->dtype() == DType::u1 && !options.mask_registers)
    emitted = builder.CreateSExt(emitted, builder.getInt32Ty());
  return builder.CreateVectorSplat(static_cast<unsigned>(options.lanes), emitted);
}

llvm::Type* Emitter::type(ir::Type type) const {
  if (type.kind == ir::Type::Kind::pointer) return builder.getPtrTy();
  if (type.dtype != DType::u1) return stored_type(type.dtype, type.varying);
  if (!type.varying) return builder.getInt1Ty();
  return stored_type(DType::i32, true)->getWithNewBitWidth(options.mask_registers ? 1 : 32);
}

llvm::Type* Emitter::stored_type(DType dtype, bool varying) const {
  llvm::Type* scalar = builder.getIntNTy(8 * static_cast<unsigned>(byte_size(dtype)));
  if (dtype == DType::f32) scalar = builder.getFloatTy();
  if (dtype == DType::f64) scalar = builder.getDoubleTy();
  return varying ? llvm::FixedVectorType::get(scalar, static_cast<unsigned>(options.lanes))
                 : scalar;
}

llvm::Value* Emitter::to_stored(llvm::Value* emitted, DType dtype) const {
  if (dtype != DType::u1) return emitted;
  return builder.CreateZExt(to_condition(emitted), emitted->getType()->getWithNewBitWidth(8));
}

llvm::Value* Emitter::from_stored(llvm::Value* stored, DType dtype) const {
  return dtype == DType::u1 ? from_condition(builder.CreateIsNotNull(stored)) : stored;
}

llvm::Value* Emitter::to_condition(llvm::Value* held) const {
  return held->getType()->getScalarSizeInBits() == 1 ? held : builder.CreateIsNeg(held);
}

llvm::Value* Emitter::from_condition(llvm::Value* condition) const {
  if (!condition->getType()->isVectorTy() || options.mask_registers) return condition;
  return builder.CreateSExt(condition, condition->getType()->getWithNewBitWidth(32));
}

llvm::BasicBlock* Emitter::add_block(const char* name) const {
  return llvm::BasicBlock::Create(builder.getContext(), name,
                                  builder.GetInsertBlock()->getParent());
}

llvm::AllocaInst* Emitter::add_stack_slot(llvm::Type* type) const {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace taichi_lite::codegen
