#include "taichi_lite/codegen/nvptx/kernel_module.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>

#include "taichi_lite/analysis/cooperation.h"
#include "taichi_lite/analysis/footprint.h"
#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/ir/threads.h"

namespace taichi_lite::codegen::nvptx {
namespace {

using cuda::LaunchHeader;
using cuda::Mailbox;
using ir::Op;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr unsigned global_space = 1;
constexpr unsigned shared_space = 3;
constexpr std::uint64_t copy_alignment = 16;
constexpr auto relaxed = llvm::AtomicOrdering::Monotonic;

// An atomic on a narrow scalar swaps the whole word around it.
std::uint64_t padded_bytes(const ir::Buffer& array) {
  const std::int64_t bytes = ir::scalar_count(array) * byte_size(array.dtype);
  return llvm::alignTo(static_cast<std::uint64_t>(bytes), copy_alignment);
}

// Of the task's shared buffers whose numbers are lower.
std::int64_t bytes_of_arrays_before(const ir::Kernel& kernel, const ir::Task& task, int end) {
  std::uint64_t bytes = 0;
  for (const int number : analysis::shared_buffers(kernel, task.graph->root)) {
    if (number < end) bytes += padded_bytes(kernel.buffer(number));
  }
  return static_cast<std::int64_t>(bytes);
}

class GpuFunction : public Platform {
 public:
  GpuFunction(llvm::Module& module, const ir::Kernel& kernel, const ir::Task& task,
              const cuda::TaskLaunch& launch)
      : module_(module),
        kernel_(kernel),
        task_(task),
        launch_(launch),
        b_(module.getContext()),
        scope_(module.getContext().getOrInsertSyncScopeID("device")),
        has_inline_slots_(kernel.signature.argument_slots <= cuda::inline_slot_limit) {}

  void emit(Variant variant) {
    llvm::LLVMContext& context = b_.getContext();
    function_ =
        llvm::Function::Create(llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy()}, false),
                               llvm::Function::ExternalLinkage, launch_.entry, module_);
    function_->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function_->setDoesNotThrow();
    function_->setConvergent();
    // This keeps the assembler from using more registers than a block of this size can have.
    function_->addFnAttr("nvvm.maxntid", std::to_string(launch_.block_size));
    const auto slots =
        static_cast<std::size_t>(has_inline_slots_ ? kernel_.signature.argument_slots : 0);
    llvm::Type* block =
        llvm::ArrayType::get(b_.getInt64Ty(), (sizeof(LaunchHeader) / sizeof(Slot)) + slots);
    function_->addParamAttr(0, llvm::Attribute::getWithByValType(context, block));
    function_->addParamAttr(0,
                            llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(Slot))));

    b_.SetInsertPoint(llvm::BasicBlock::Create(context, "entry", function_));
    llvm::BasicBlock* start = llvm::BasicBlock::Create(context, "start", function_);
    b_.CreateBr(start);
    b_.SetInsertPoint(start);
    Emitter(b_, *this, kernel_, *task_.graph, {.variant = variant, .atomic_scope = scope_})
        .emit_region(task_.graph->root);
    b_.CreateRetVoid();
  }

  Value* emit_input(Emitter& emitter, const ir::Node& leaf) override {
    switch (leaf.op) {
      case Op::argument:
        if (leaf.type.kind == ir::Type::Kind::pointer)
          return global(b_.CreateLoad(b_.getInt64Ty(), slot(leaf.immediate)));
        return emitter.from_stored(
            b_.CreateLoad(emitter.stored_type(leaf.dtype()), slot(leaf.immediate)), leaf.dtype());
      case Op::seed: return header(offsetof(LaunchHeader, seed));
      case Op::scratch_base: return global(header(offsetof(LaunchHeader, scratch)));
      case Op::lane_index: return b_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {});
      case Op::block_index: return b_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
      case Op::block_count: return b_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
      case Op::stopped: return is_stopped();
      case Op::shared_base: return shared_buffer(leaf.buffer());
      case Op::private_base: return copy_base(leaf.copied_target());
      case Op::is_private: return place_copy(leaf.copied_target()).fits;
      default: throw InternalError(concatenate("a GPU has no '", info(leaf.op).name, "'"));
    }
  }

  Value* emit_cooperation(Emitter& emitter, const ir::Node& node) override {
    if (node.op == Op::active_threads) return b_.CreateIntrinsic(intrinsic::nvvm_activemask, {});
    // The aligned form would need each warp to have reconverged.
    if (node.op == Op::barrier)
      return b_.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_all, {b_.getInt32(0)});
    if (node.op == Op::count_threads) {
      return b_.CreateIntrinsic(intrinsic::nvvm_barrier_cta_red_popc_all,
                                {b_.getInt32(0), emitter.value(node.operand())});
    }
    const ir::WarpExchange exchange(node);
    Value* members = emitter.value(exchange.members());
    if (node.op == Op::warp_barrier)
      return b_.CreateIntrinsic(intrinsic::nvvm_bar_warp_sync, {members});
    Value* value = emitter.value(exchange.value());
    if (node.op == Op::shuffle) return shuffle(members, value, emitter.value(exchange.source()));
    if (node.op == Op::ballot)
      return b_.CreateIntrinsic(intrinsic::nvvm_vote_ballot_sync, {members, value});
    return b_.CreateIntrinsic(value->getType()->isIntegerTy(64)
                                  ? intrinsic::nvvm_match_any_sync_i64
                                  : intrinsic::nvvm_match_any_sync_i32,
                              {members, value});
  }

  void emit_message(Emitter& emitter, const ir::Node& node,
                    const std::vector<Value*>& words) override {
    Value* length = b_.getInt64(words.size() + 1);
    const auto add_to = [&](std::size_t counter) {
      return b_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, mailbox(counter), length,
                                llvm::Align(sizeof(Slot)), relaxed, scope_);
    };
    Value* record = nullptr;
    Value* may_write = nullptr;
    if (node.op == Op::print) {
      Value* start = add_to(offsetof(Mailbox, printed));
      record = b_.CreateGEP(b_.getInt64Ty(), mailbox(offsetof(Mailbox, prints)), start);
      may_write =
          b_.CreateICmpULE(b_.CreateAdd(start, length), b_.getInt64(Mailbox::print_capacity));
    } else {
      if (words.size() >= Mailbox::failure_capacity) {
        throw Error(ErrorKind::limit,
                    concatenate("on CUDA, an assertion's message holds fewer than ",
                                Mailbox::failure_capacity, " values"),
                    kernel_.locations[static_cast<std::size_t>(node.location)]);
      }
      record = mailbox(offsetof(Mailbox, failure));
      may_write = b_.CreateIsNull(
          b_.CreateAtomicRMW(llvm::AtomicRMWInst::Xchg, mailbox(offsetof(Mailbox, stopped)),
                             b_.getInt64(1), llvm::Align(sizeof(Slot)), relaxed, scope_));
    }
    llvm::BasicBlock* write = emitter.add_block("send");
    llvm::BasicBlock* after = emitter.add_block("sent");
    b_.CreateCondBr(may_write, write, after);
    b_.SetInsertPoint(write);
    b_.CreateStore(b_.getInt64(static_cast<std::uint64_t>(node.message())), record);
    for (std::size_t k = 0; k < words.size(); ++k)
      b_.CreateStore(words[k], field(record, (k + 1) * sizeof(Bits)));
    if (node.op == Op::print) add_to(offsetof(Mailbox, stored));
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

 private:
  Value* field(Value* record, std::size_t offset) {
    return b_.CreateConstGEP1_64(b_.getInt8Ty(), record, offset);
  }
  Value* header(std::size_t offset) {
    return b_.CreateLoad(b_.getInt64Ty(), field(function_->getArg(0), offset));
  }
  Value* global(Value* address) { return b_.CreateIntToPtr(address, b_.getPtrTy(global_space)); }
  Value* mailbox(std::size_t offset) {
    return field(global(header(offsetof(LaunchHeader, mailbox))), offset);
  }

  Value* slot(std::int64_t number) {
    const std::size_t offset = static_cast<std::size_t>(number) * sizeof(Slot);
    if (has_inline_slots_) return field(function_->getArg(0), sizeof(LaunchHeader) + offset);
    return field(global(header(offsetof(LaunchHeader, arguments))), offset);
  }

  Value* is_stopped() {
    llvm::LoadInst* stopped = b_.CreateLoad(b_.getInt64Ty(), mailbox(offsetof(Mailbox, stopped)));
    stopped->setAtomic(relaxed, scope_);
    return b_.CreateIsNotNull(stopped);
  }

  // Without an initial value, the array is the launch's dynamic shared memory.
  Value* shared_array(const std::string& name, llvm::Type* type, llvm::Constant* initial) {
    return module_.getOrInsertGlobal(name, type, [&] {
      const auto linkage = initial != nullptr ? llvm::GlobalValue::InternalLinkage
                                              : llvm::GlobalValue::ExternalLinkage;
      auto* array = new llvm::GlobalVariable(module_, type, false, linkage, initial, name, nullptr,
                                             llvm::GlobalValue::NotThreadLocal, shared_space);
      array->setAlignment(llvm::Align(copy_alignment));
      return array;
    });
  }

  Value* dynamic_shared_memory() {
    return shared_array("copies", llvm::ArrayType::get(b_.getInt8Ty(), 0), nullptr);
  }

  Value* shared_buffer(int number) {
    if (launch_.array_bytes > 0) {
      return field(dynamic_shared_memory(),
                   static_cast<std::size_t>(bytes_of_arrays_before(kernel_, task_, number)));
    }
    llvm::Type* type = llvm::ArrayType::get(b_.getInt8Ty(), padded_bytes(kernel_.buffer(number)));
    return shared_array(concatenate("shared", number), type, llvm::UndefValue::get(type));
  }

  struct CopyPlace {
    Value* offset;
    Value* fits;
  };

  // Follows the rule by which the runtime sizes the dynamic shared memory.
  CopyPlace place_copy(int number) {
    CopyPlace place{};
    Value* used = b_.getInt64(0);
    for (int k = 0; k <= number; ++k) {
      const cuda::SharedTarget& target = launch_.shared_targets[static_cast<std::size_t>(k)];
      Value* bytes = b_.getInt64(static_cast<std::uint64_t>(target.bytes));
      for (int axis = 0; target.array >= 0 && axis < kernel_.parameter(target.array).rank; ++axis) {
        bytes = b_.CreateMul(
            bytes, b_.CreateLoad(b_.getInt64Ty(),
                                 slot(kernel_.parameter(target.array).extent_slot(axis))));
      }
      Value* end =
          b_.CreateAdd(used, b_.CreateAnd(b_.CreateAdd(bytes, b_.getInt64(copy_alignment - 1)),
                                          ~(copy_alignment - 1)));
      place = {used, b_.CreateICmpULE(end, b_.getInt64(cuda::shared_memory_limit))};
      used = b_.CreateSelect(place.fits, end, used);
    }
    return place;
  }

  // The copy starts at the target's first scalar, while offsets count from the target's address.
  Value* copy_base(int number) {
    const ir::CopiedTarget& target = task_.copied[static_cast<std::size_t>(number)];
    const std::int64_t skipped =
        analysis::span_of(kernel_, target).first * byte_size(kernel_.buffer(target.buffer).dtype);
    return b_.CreateGEP(
        b_.getInt8Ty(), dynamic_shared_memory(),
        b_.CreateSub(place_copy(number).offset, b_.getInt64(static_cast<std::uint64_t>(skipped))));
  }

  // The instruction moves 32 bits.
  Value* shuffle(Value* members, Value* value, Value* source) {
    constexpr std::uint32_t whole_warp = 31;
    llvm::Type* raw = b_.getIntNTy(value->getType()->getScalarSizeInBits());
    const auto move = [&](Value* part) {
      Value* word = b_.CreateZExtOrTrunc(part, b_.getInt32Ty());
      return b_.CreateZExtOrTrunc(
          b_.CreateIntrinsic(intrinsic::nvvm_shfl_sync_idx_i32,
                             {members, word, source, b_.getInt32(whole_warp)}),
          raw);
    };
    Value* bits = b_.CreateBitCast(value, raw);
    Value* moved = move(bits);
    if (raw->isIntegerTy(64))
      moved = b_.CreateOr(moved, b_.CreateShl(move(b_.CreateLShr(bits, 32)), 32));
    return b_.CreateBitCast(moved, value->getType());
  }

  llvm::Module& module_;
  const ir::Kernel& kernel_;
  const ir::Task& task_;
  const cuda::TaskLaunch& launch_;
  llvm::IRBuilder<> b_;
  llvm::SyncScope::ID scope_;
  bool has_inline_slots_;
  llvm::Function* function_ = nullptr;
};

}  // namespace

std::vector<cuda::TaskLaunch> describe_tasks(const ir::Kernel& lowered) {
  std::vector<cuda::TaskLaunch> launches;
  for (const ir::Task& task : lowered.tasks) {
    cuda::TaskLaunch launch{concatenate(task.parallel ? "parallel" : "serial", launches.size()),
                            task.block_size, task.parallel ? task.iterations : 1};
    for (const ir::CopiedTarget& target : task.copied) {
      const ir::Buffer& buffer = lowered.buffer(target.buffer);
      launch.shared_targets.push_back(
          {analysis::span_of(lowered, target).count * byte_size(buffer.dtype),
           buffer.kind == ir::Buffer::Kind::array ? buffer.parameter : -1});
    }
    const std::int64_t arrays =
        bytes_of_arrays_before(lowered, task, static_cast<int>(lowered.buffers.size()));
    if (arrays > cuda::static_shared_limit) launch.array_bytes = arrays;
    // A reduction ends in an atomic for each block, and each of those rounds a float once more.
    const bool reduces = std::ranges::count(task.atomics, ir::AtomicLowering::register_reduction,
                                            &ir::AtomicReport::lowering) > 0;
    if (task.parallel && !reduces) launch.extra_waves = cuda::most_extra_waves;
    if (launch.iterations < 0 && task.busy_threads.scale > 0) {
      launch.count_scale = task.busy_threads.scale;
      launch.count_slots = task.busy_threads.slots;
      launch.count_divisor = task.busy_threads.divisor;
    }
    launches.push_back(std::move(launch));
  }
  return launches;
}

void emit_kernel(llvm::Module& module, const ir::Kernel& lowered, Variant variant) {
  const std::vector<cuda::TaskLaunch> launches = describe_tasks(lowered);
  for (std::size_t k = 0; k < launches.size(); ++k)
    GpuFunction(module, lowered, lowered.tasks[k], launches[k]).emit(variant);
}

}  // namespace taichi_lite::codegen::nvptx
