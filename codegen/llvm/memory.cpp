#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "taichi_lite/analysis/byte_tables.h"
#include "taichi_lite/codegen/llvm/byte_tables.h"
#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/codegen/llvm/shuffles.h"

namespace taichi_lite::codegen {
namespace {

using llvm::Value;

// One read, write or update.
class Access {
 public:
  Access(Emitter& emitter, const ir::Node& node)
      : emitter_(emitter),
        b_(emitter.builder),
        node_(node),
        access_(node),
        dtype_(node.op == ir::Op::update ? node.dtype()
                                         : emitter.kernel.buffer(node.buffer()).dtype),
        scalar_(emitter.stored_type(dtype_)),
        alignment_(static_cast<std::uint64_t>(byte_size(dtype_))),
        lanes_(emitter.options.lanes) {}

  void read() {
    const int count = static_cast<int>(node_.results.size());
    Vectors values;
    const ir::Value byte = analysis::table_index(emitter_.kernel, node_);
    if (byte != nullptr && byte->type.varying && emitter_.options.mask_registers) {
      values = {emit_table_lookup(b_, read_table(), emitter_.value(byte))};
    } else if (access_.offset()->type.varying) {
      values = read_rows(count);
    } else if (node_.lane_stride == 0) {
      values = read_run(count);
    } else {
      values = read_strided(count);
    }
    for (std::size_t k = 0; k < values.size(); ++k)
      emitter_.define(node_.results[k], emitter_.from_stored(values[k], dtype_));
  }

  void write() {
    const int stride = node_.lane_stride;
    Vectors values;
    const bool is_scattered = access_.offset()->type.varying;
    for (const ir::Value value : access_.data())
      values.push_back(stored(value, stride != 0 || is_scattered));
    const int count = static_cast<int>(values.size());
    if (is_scattered || (count > 1 && stride != 0 && stride != count)) {
      write_rows(values);
    } else if (stride == 0) {
      write_run(values);
    } else if (stride == -1) {
      store(b_.CreateVectorReverse(values[0]), advance(address(), 1 - lanes_), mask());
    } else {
      Value* all = count == 1 ? values[0] : llvm::concatenateVectors(b_, values);
      all = shuffle(b_, all, lanes_ * count,
                    [&](int k) { return (k % count * lanes_) + (k / count); });
      Value* active = mask();
      if (node_.streaming && active == nullptr) {
        stream(all, address());
      } else {
        store(all, address(), active);
      }
    }
  }

  void add_to_run() {
    const auto addends = access_.data();
    const auto add_at = [&](Value* pointer, Value* addend) {
      Value* old = load(addend->getType(), pointer);
      store(is_float(dtype_) ? b_.CreateFAdd(old, addend) : b_.CreateAdd(old, addend), pointer,
            nullptr);
    };
    if (Value* whole = emitter_.load_together(addends)) {
      add_at(address(), whole);
      return;
    }
    for (std::size_t k = 0; k < addends.size(); ++k)
      add_at(advance(address(), static_cast<std::int64_t>(k)), emitter_.value(addends[k]));
  }

  Value* update() {
    constexpr auto relaxed = llvm::AtomicOrdering::Monotonic;
    const llvm::SyncScope::ID scope = emitter_.options.atomic_scope;
    if (node_.atomic == ir::AtomicOp::add && is_half(dtype_)) {
      llvm::Type* half = dtype_ == DType::f16 ? b_.getHalfTy() : b_.getBFloatTy();
      Value* addend = b_.CreateBitCast(stored(access_.value()), half);
      return b_.CreateBitCast(
          tag(b_.CreateAtomicRMW(operation(), address(), addend, alignment_, relaxed, scope)),
          scalar_);
    }
    if (node_.atomic != ir::AtomicOp::compare_exchange) {
      return emitter_.from_stored(
          tag(b_.CreateAtomicRMW(operation(), address(), stored(access_.value()), alignment_,
                                 relaxed, scope)),
          dtype_);
    }
    llvm::Type* raw = b_.getIntNTy(scalar_->getScalarSizeInBits());
    Value* outcome = tag(b_.CreateAtomicCmpXchg(
        address(), b_.CreateBitCast(stored(access_.expected()), raw),
        b_.CreateBitCast(stored(access_.value()), raw), alignment_, relaxed, relaxed, scope));
    return emitter_.from_stored(b_.CreateBitCast(b_.CreateExtractValue(outcome, 0), scalar_),
                                dtype_);
  }

 private:
  [[nodiscard]] llvm::AtomicRMWInst::BinOp operation() const {
    using llvm::AtomicRMWInst;
    switch (node_.atomic) {
      case ir::AtomicOp::add: return is_float(dtype_) ? AtomicRMWInst::FAdd : AtomicRMWInst::Add;
      case ir::AtomicOp::min:
        return is_signed_integer(dtype_) ? AtomicRMWInst::Min : AtomicRMWInst::UMin;
      case ir::AtomicOp::max:
        return is_signed_integer(dtype_) ? AtomicRMWInst::Max : AtomicRMWInst::UMax;
      case ir::AtomicOp::bit_and: return AtomicRMWInst::And;
      case ir::AtomicOp::bit_or: return AtomicRMWInst::Or;
      case ir::AtomicOp::bit_xor: return AtomicRMWInst::Xor;
      case ir::AtomicOp::exchange: return AtomicRMWInst::Xchg;
      default: throw InternalError(concatenate("no pass has lowered atomic ", name(node_.atomic)));
    }
  }

  Value* stored(ir::Value value, bool varying = false) {
    return emitter_.to_stored(emitter_.value(value, varying), dtype_);
  }

  Value* advance(Value* pointer, std::int64_t elements) {
    return elements == 0
               ? pointer
               : b_.CreateGEP(scalar_, pointer, b_.getInt64(static_cast<std::uint64_t>(elements)));
  }

  Value* address() {
    Value* start = b_.CreateGEP(scalar_, emitter_.value(access_.pointer()),
                                b_.CreateSExt(emitter_.value(access_.offset()), b_.getInt64Ty()));
    return advance(start, node_.immediate);
  }

  // The mask for each scalar of a dense access, in memory order. Null if every lane is active.
  Value* mask() {
    const ir::Value lanes = access_.mask();
    if (lanes->is_constant() && lanes->bits() != 0) return nullptr;
    const int stride = node_.lane_stride;
    const auto lane_of = [&](int k) { return stride < 0 ? lanes_ - 1 - k : k / stride; };
    return emitter_.to_condition(
        shuffle(b_, emitter_.value(lanes, true), lanes_ * std::abs(stride), lane_of));
  }

  // Tells LLVM which accesses cannot overlap, as if each storage had a type of its own.
  llvm::Instruction* tag(llvm::Instruction* access) {
    const int number =
        analysis::alias_class(emitter_.kernel, emitter_.options.variant, node_.buffer());
    llvm::MDBuilder metadata(b_.getContext());
    llvm::MDNode* type = metadata.createTBAAScalarTypeNode(
        number == analysis::external_memory ? "external" : "buffer" + std::to_string(number),
        metadata.createTBAARoot("taichi_lite"));
    access->setMetadata(llvm::LLVMContext::MD_tbaa,
                        metadata.createTBAAStructTagNode(type, type, 0));
    return access;
  }

  Value* load(llvm::Type* type, Value* pointer, Value* active = nullptr) {
    if (active != nullptr)
      return tag(b_.CreateMaskedLoad(type, pointer, alignment_, active,
                                     llvm::Constant::getNullValue(type)));
    llvm::LoadInst* loaded = b_.CreateAlignedLoad(type, pointer, alignment_);
    // What nothing changes needs no atomic load, and the NVPTX back end crashes on one that is
    // both.
    if (emitter_.options.is_whole_function && emitter_.accesses.is_read_only(node_.buffer())) {
      loaded->setMetadata(llvm::LLVMContext::MD_invariant_load,
                          llvm::MDNode::get(b_.getContext(), {}));
    } else if (node_.relaxed) {
      loaded->setAtomic(llvm::AtomicOrdering::Monotonic, emitter_.options.atomic_scope);
    }
    return tag(loaded);
  }

  void store(Value* value, Value* pointer, Value* active) {
    if (active != nullptr) {
      tag(b_.CreateMaskedStore(value, pointer, alignment_, active));
    } else {
      tag(b_.CreateAlignedStore(value, pointer, alignment_));
    }
  }

  // Stores that go past the cache need aligned addresses, and come in whole blocks.
  void stream(Value* value, Value* pointer) {
    if (value->getType()->getPrimitiveSizeInBits() % block_bits != 0) {
      store(value, pointer, nullptr);
      return;
    }
    const llvm::Align block(block_bits / 8);
    llvm::BasicBlock* aligned = emitter_.add_block("aligned");
    llvm::BasicBlock* unaligned = emitter_.add_block("unaligned");
    llvm::BasicBlock* after = emitter_.add_block("stored");
    Value* excess = b_.CreateAnd(b_.CreatePtrToInt(pointer, b_.getInt64Ty()), block.value() - 1);
    b_.CreateCondBr(b_.CreateIsNull(excess), aligned, unaligned);
    b_.SetInsertPoint(aligned);
    tag(b_.CreateAlignedStore(value, pointer, block))
        ->setMetadata(
            llvm::LLVMContext::MD_nontemporal,
            llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1))));
    b_.CreateBr(after);
    b_.SetInsertPoint(unaligned);
    store(value, pointer, nullptr);
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  // A whole vector loads faster than its pieces, and a sparse tree's column has a margin.
  [[nodiscard]] bool may_read_past_end() const {
    return emitter_.kernel.buffer(node_.buffer()).column_of.has_value();
  }

  [[nodiscard]] llvm::Type* vector_of(int size) const {
    return llvm::FixedVectorType::get(scalar_, static_cast<unsigned>(size));
  }

  // How many scalars of a run one instruction moves, from this one on. It also sets the alignment
  // that the instruction gets.
  int start_piece(int first, int count) {
    const auto size = static_cast<std::uint64_t>(byte_size(dtype_));
    if (node_.relaxed || std::cmp_less_equal(node_.alignment, size)) return 1;
    alignment_ = llvm::commonAlignment(llvm::Align(static_cast<std::uint64_t>(node_.alignment)),
                                       static_cast<std::uint64_t>(node_.immediate + first) * size);
    return static_cast<int>(std::min(alignment_.value() / size,
                                     std::bit_floor(static_cast<std::uint64_t>(count - first))));
  }

  Vectors read_run(int count) {
    Vectors values;
    for (int first = 0; first < count; first = static_cast<int>(values.size())) {
      const int width = start_piece(first, count);
      Value* piece = load(width == 1 ? scalar_ : vector_of(width), advance(address(), first));
      for (int k = 0; k < width; ++k)
        values.push_back(
            width == 1 ? piece : b_.CreateExtractElement(piece, static_cast<std::uint64_t>(k)));
    }
    return values;
  }

  void write_run(const Vectors& values) {
    const int count = static_cast<int>(values.size());
    auto next = values.begin();
    for (int first = 0, width = 0; first < count; first += width) {
      width = start_piece(first, count);
      Value* piece = width == 1 ? *next++ : llvm::PoisonValue::get(vector_of(width));
      for (int k = 0; width > 1 && k < width; ++k)
        piece = b_.CreateInsertElement(piece, *next++, static_cast<std::uint64_t>(k));
      store(piece, advance(address(), first), nullptr);
    }
  }

  Vectors read_strided(int count) {
    const int stride = node_.lane_stride;
    Value* start = address();
    Value* active = mask();
    Vectors values;
    if (std::abs(stride) == 1) {
      for (int k = 0; k < count; ++k) {
        Value* loaded =
            load(vector_of(lanes_), advance(start, stride > 0 ? k : k + 1 - lanes_), active);
        values.push_back(stride > 0 ? loaded : b_.CreateVectorReverse(loaded));
      }
      return values;
    }
    const bool short_stride =
        stride > 0 && count <= stride && stride <= (byte_size(dtype_) < 4 ? 4 : 3);
    if (active == nullptr && !short_stride) return read_rows(count);
    // The load ends with the last scalar that is asked for, since the array may end there too.
    const int last_run = may_read_past_end() && active == nullptr ? stride : count;
    Value* all = load(vector_of(((lanes_ - 1) * stride) + last_run), start, active);
    for (int k = 0; k < count; ++k)
      values.push_back(shuffle(b_, all, lanes_, [&](int lane) { return (lane * stride) + k; }));
    return values;
  }

  // A table may have fewer entries than a byte has values. The mask is made once, at the start.
  Value* table_mask(int entries) {
    const llvm::IRBuilderBase::InsertPointGuard guard(b_);
    b_.SetInsertPoint(b_.GetInsertBlock()->getParent()->getEntryBlock().getTerminator());
    const ir::Buffer& table = emitter_.kernel.buffer(node_.buffer());
    Value* size = nullptr;
    if (table.kind == ir::Buffer::Kind::array) {
      ir::Node extent;
      extent.op = ir::Op::argument;
      extent.type = ir::Type::of(DType::i64);
      extent.immediate = emitter_.kernel.parameter(table.parameter).extent_slot(0);
      size = emitter_.platform.emit_input(emitter_, extent);
    } else {
      const int memory = table.components.front().parameter;
      size = b_.getInt64(static_cast<std::uint64_t>(emitter_.kernel.parameter(memory).bytes));
    }
    size = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, size,
                                    b_.getInt64(static_cast<std::uint64_t>(entries)));
    Value* ends =
        b_.CreateVectorSplat(static_cast<unsigned>(entries), b_.CreateTrunc(size, b_.getInt16Ty()));
    return b_.CreateICmpULT(b_.CreateStepVector(ends->getType()), ends);
  }

  Value* read_table() {
    constexpr int entries = 256;
    return load(vector_of(entries), emitter_.value(access_.pointer()), table_mask(entries));
  }

  // Gives the address at which a lane's run starts.
  using Rows = std::function<Value*(int lane)>;

  // Loading an offset is one operation, and taking it out of a register three or four. The corners
  // of a bilinear sample differ only in their displacements, and so share those loads.
  Value* slot_holding(Value* offsets) {
    if (llvm::isa<llvm::Instruction>(offsets)) {
      for (llvm::User* user : offsets->users()) {
        auto* earlier = llvm::dyn_cast<llvm::StoreInst>(user);
        if (earlier != nullptr && earlier->isVolatile() &&
            earlier->getParent() == b_.GetInsertBlock())
          return earlier->getPointerOperand();
      }
    }
    Value* slot = emitter_.add_stack_slot(offsets->getType());
    b_.CreateStore(offsets, slot, /*isVolatile=*/true);
    return slot;
  }

  Rows find_rows() {
    if (!access_.offset()->type.varying) {
      return [this, start = address()](int lane) {
        return advance(start, std::int64_t{lane} * node_.lane_stride);
      };
    }
    Value* offsets = emitter_.value(access_.offset());
    Value* slot = slot_holding(offsets);
    Value* base = advance(emitter_.value(access_.pointer()), node_.immediate);
    return [this, slot, base, type = offsets->getType()->getScalarType()](int lane) {
      Value* offset =
          b_.CreateLoad(type, b_.CreateConstGEP1_32(type, slot, static_cast<unsigned>(lane)));
      return b_.CreateGEP(scalar_, base, b_.CreateSExt(offset, b_.getInt64Ty()));
    };
  }

  // How many of the scalars that are left of each run make the next piece: at most a cache line,
  // and as many as fill a square. Zero if there are too few for `transpose_pieces`.
  [[nodiscard]] int piece_width(int left) const {
    const int side = block_bits / (8 * byte_size(dtype_));
    const auto width =
        static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min({left, lanes_, 4 * side}))));
    return width >= std::min(side, lanes_) ? width : 0;
  }

  // Loads each lane's run by itself, a piece at a time, and transposes the runs.
  Vectors read_rows(int count) {
    const Rows rows = find_rows();
    const int side = block_bits / (8 * byte_size(dtype_));
    Vectors columns;
    while (std::ssize(columns) < count) {
      const int first = static_cast<int>(columns.size());
      const int left = count - first;
      Vectors next;
      if (const int width = piece_width(left); width > 0) {
        next = read_pieces(rows, first, width, width);
      } else if (left > 1 && side <= std::min(4, lanes_)) {
        next = read_pieces(rows, first, may_read_past_end() ? side : left, side);
        next.resize(static_cast<std::size_t>(left));
      } else {
        next = {read_column(rows, first)};
      }
      columns.insert(columns.end(), next.begin(), next.end());
    }
    return columns;
  }

  // The opposite, for runs that are made of whole pieces. Of lanes with one address, the last wins.
  void write_rows(const Vectors& columns) {
    const Rows rows = find_rows();
    for (int first = 0; first < std::ssize(columns);) {
      const int width = piece_width(static_cast<int>(columns.size()) - first);
      expect(width > 0, "a scattered run is made of whole pieces");
      const Vectors pieces =
          transpose_pieces(b_, Vectors(columns.begin() + first, columns.begin() + first + width));
      for (int lane = 0; lane < lanes_; ++lane) {
        Value* piece = shuffle(b_, pieces[static_cast<std::size_t>(lane % width)], width,
                               [&](int k) { return (lane / width * width) + k; });
        store(piece, advance(rows(lane), first), nullptr);
      }
      first += width;
    }
  }

  Value* read_column(const Rows& rows, int column) {
    Value* gathered = llvm::PoisonValue::get(vector_of(lanes_));
    for (int lane = 0; lane < lanes_; ++lane) {
      gathered = b_.CreateInsertElement(gathered, load(scalar_, advance(rows(lane), column)),
                                        static_cast<std::uint64_t>(lane));
    }
    return gathered;
  }

  Value* load_padded(Value* start, int width, int side) {
    // Three scalars would take two loads and a shuffle, and a load under a mask is slow to miss the
    // cache. A field's allocation has padding for a fourth.
    if (width == 3 && emitter_.kernel.buffer(node_.buffer()).kind == ir::Buffer::Kind::field) {
      return load(vector_of(side), start);
    }
    return shuffle(b_, load(vector_of(width), start), side,
                   [&](int k) { return k < width ? k : -1; });
  }

  // Loads `width` scalars of each row, and pads them to `side`.
  Vectors read_pieces(const Rows& rows, int first, int width, int side) {
    Vectors block;
    for (int row = 0; row < side; ++row) {
      Vectors pieces;
      for (int lane = row; lane < lanes_; lane += side) {
        pieces.push_back(load_padded(advance(rows(lane), first), width, side));
      }
      block.push_back(pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(b_, pieces));
    }
    return transpose_pieces(b_, std::move(block));
  }

  Emitter& emitter_;
  llvm::IRBuilder<>& b_;
  const ir::Node& node_;
  ir::PhysicalAccess access_;
  DType dtype_;
  llvm::Type* scalar_;
  llvm::Align alignment_;
  int lanes_;
};

}  // namespace

void emit_read(Emitter& emitter, const ir::Node& node) { Access(emitter, node).read(); }
void emit_write(Emitter& emitter, const ir::Node& node) { Access(emitter, node).write(); }
Value* emit_update(Emitter& emitter, const ir::Node& node) {
  if (node.sharing == ir::Sharing::shared) return Access(emitter, node).update();
  Access(emitter, node).add_to_run();
  return nullptr;
}

void emit_prefetch(Emitter& emitter, const ir::Node& node) {
  llvm::IRBuilder<>& b = emitter.builder;
  const ir::Prefetch prefetch(node);
  Value* offset = b.CreateAdd(b.CreateSExt(emitter.value(prefetch.offset()), b.getInt64Ty()),
                              b.getInt64(static_cast<std::uint64_t>(node.immediate)));
  Value* address = b.CreateGEP(emitter.stored_type(emitter.kernel.buffer(node.buffer()).dtype),
                               emitter.value(prefetch.pointer()), offset);
  // A GPU, whose memory has an address space of its own, hides the wait behind its other threads.
  if (address->getType() != b.getPtrTy()) return;
  // For reading, into every level of the cache, as data.
  b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                    {address, b.getInt32(0), b.getInt32(3), b.getInt32(1)});
}

}  // namespace taichi_lite::codegen
