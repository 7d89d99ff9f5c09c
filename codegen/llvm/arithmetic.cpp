#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <utility>

#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/codegen/llvm/root_estimates.h"
#include "taichi_lite/codegen/llvm/routines.h"
#include "taichi_lite/codegen/llvm/seldom.h"

namespace taichi_lite::codegen {
namespace {

using ir::Op;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

[[noreturn]] void reject(const ir::Node& node) {
  throw InternalError(
      concatenate("no pass has lowered '", info(node.op).name, "' on ", name(node.operand_type())));
}

bool is_for_gpu(const llvm::IRBuilder<>& b) {
  return b.GetInsertBlock()->getModule()->getTargetTriple().isNVPTX();
}

// The type in which LLVM computes on what is held in this one. Halves are held as integers.
llvm::Type* computed_type(llvm::Type* held, DType type) {
  if (!is_half(type)) return held;
  llvm::LLVMContext& context = held->getContext();
  return held->getWithNewType(type == DType::f16 ? llvm::Type::getHalfTy(context)
                                                 : llvm::Type::getBFloatTy(context));
}

Value* emit_cast(Emitter& emitter, const ir::Node& node, Value* operand) {
  llvm::IRBuilder<>& b = emitter.builder;
  const DType from = node.operand_type();
  const DType to = node.dtype();
  llvm::Type* type = computed_type(emitter.type(node.type), to);
  llvm::Type* word = type->getWithNewType(b.getInt32Ty());
  // LLVM has no conversion from one half to the other.
  if (is_half(from)) operand = b.CreateFPExt(operand, type->getWithNewType(b.getFloatTy()));
  if (from == DType::u1) {
    Value* one = is_float(to) ? llvm::ConstantFP::get(type, 1) : llvm::ConstantInt::get(type, 1);
    return b.CreateSelect(emitter.to_condition(operand), one, llvm::Constant::getNullValue(type));
  }
  if (is_float(from) && is_float(to)) return b.CreateFPCast(operand, type);
  if (is_float(to))
    return is_signed_integer(from) ? b.CreateSIToFP(operand, type) : b.CreateUIToFP(operand, type);
  if (is_integer(from)) return b.CreateIntCast(operand, type, is_signed_integer(from));
  // Out of range, LLVM's conversions give poison, which would spread to branches and addresses.
  if (bit_width(to) < 32) return b.CreateTrunc(b.CreateFreeze(b.CreateFPToSI(operand, word)), type);
  return b.CreateFreeze(is_signed_integer(to) ? b.CreateFPToSI(operand, type)
                                              : b.CreateFPToUI(operand, type));
}

Value* emit_comparison(llvm::IRBuilder<>& b, Op op, DType type, Value* left, Value* right) {
  using llvm::CmpInst;
  const auto pick = [&](CmpInst::Predicate of_floats, CmpInst::Predicate of_signed,
                        CmpInst::Predicate of_unsigned) {
    if (is_float(type)) return b.CreateCmp(of_floats, left, right);
    return b.CreateCmp(is_signed_integer(type) ? of_signed : of_unsigned, left, right);
  };
  switch (op) {
    case Op::equal: return pick(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ);
    case Op::not_equal: return pick(CmpInst::FCMP_UNE, CmpInst::ICMP_NE, CmpInst::ICMP_NE);
    case Op::less: return pick(CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT);
    default: return pick(CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE);
  }
}

// The first select is one instruction, and gives `right` if either side is NaN.
Value* emit_float_extreme(llvm::IRBuilder<>& b, const ir::Node& node, Value* left, Value* right) {
  const Op op = node.op;
  const bool lowers = op == Op::min || op == Op::ordered_min;
  // A GPU's instruction has these very rules, and orders the zeros.
  if (is_for_gpu(b))
    return b.CreateBinaryIntrinsic(lowers ? intrinsic::minimumnum : intrinsic::maximumnum, left,
                                   right);
  // Scalar code tests for NaN by a jump, so that what follows waits for one instruction only.
  const bool jumps = !node.type.varying;
  if (jumps) right = select_seldom(b, b.CreateFCmpUNO(right, right), left, right);
  Value* result = b.CreateSelect(
      lowers ? b.CreateFCmpOLT(left, right) : b.CreateFCmpOGT(left, right), left, right);
  if (!jumps) result = b.CreateSelect(b.CreateFCmpUNO(right, right), left, result);
  if (op == Op::min || op == Op::max) return result;
  // Equal values differ at most in the sign of a zero.
  llvm::Type* raw =
      left->getType()->getWithNewType(b.getIntNTy(left->getType()->getScalarSizeInBits()));
  Value* tie = b.CreateBinOp(lowers ? llvm::Instruction::Or : llvm::Instruction::And,
                             b.CreateBitCast(left, raw), b.CreateBitCast(right, raw));
  return b.CreateSelect(b.CreateFCmpOEQ(left, right), b.CreateBitCast(tie, left->getType()),
                        result);
}

Value* emit_gpu_estimate(llvm::IRBuilder<>& b, const ir::Node& node, Value* x) {
  const bool is_f32 = node.dtype() == DType::f32;
  if (!is_for_gpu(b) || (node.op == Op::exp2_estimate && !is_f32)) reject(node);
  if (node.op == Op::exp2_estimate)
    return b.CreateUnaryIntrinsic(intrinsic::nvvm_ex2_approx_ftz, x);
  if (node.op == Op::rsqrt_estimate)
    return b.CreateIntrinsic(
        is_f32 ? intrinsic::nvvm_rsqrt_approx_ftz_f : intrinsic::nvvm_rsqrt_approx_ftz_d, {x});
  return b.CreateIntrinsic(
      is_f32 ? intrinsic::nvvm_rcp_approx_ftz_f : intrinsic::nvvm_rcp_approx_ftz_d, {x});
}

Value* emit_float(llvm::IRBuilder<>& b, const ir::Node& node, const std::vector<Value*>& x) {
  const llvm::IRBuilderBase::FastMathFlagGuard guard(b);
  const auto call = [&](intrinsic::ID id) { return b.CreateIntrinsic(id, {x[0]->getType()}, x); };
  if (node.fast && (node.op == Op::add || node.op == Op::mul) && !is_for_gpu(b)) {
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    // The loop vectoriser needs this to reorder a sum.
    flags.setAllowReassoc(node.op == Op::add);
    b.setFastMathFlags(flags);
  }
  switch (node.op) {
    case Op::neg: return b.CreateFNeg(x[0]);
    case Op::abs: return call(intrinsic::fabs);
    case Op::sqrt: return call(intrinsic::sqrt);
    case Op::floor: return call(intrinsic::floor);
    case Op::ceil: return call(intrinsic::ceil);
    case Op::trunc: return call(intrinsic::trunc);
    case Op::round: return call(intrinsic::round);
    case Op::round_even: return call(intrinsic::rint);
    case Op::add: return b.CreateFAdd(x[0], x[1]);
    case Op::sub: return b.CreateFSub(x[0], x[1]);
    case Op::mul: return b.CreateFMul(x[0], x[1]);
    case Op::div: return b.CreateFDiv(x[0], x[1]);
    case Op::mul_add: return call(intrinsic::fmuladd);
    case Op::rsqrt_estimate:
    case Op::reciprocal_estimate:
    case Op::exp2_estimate: return emit_gpu_estimate(b, node, x[0]);
    case Op::min:
    case Op::max:
    case Op::ordered_min:
    case Op::ordered_max: return emit_float_extreme(b, node, x[0], x[1]);
    default: reject(node);
  }
}

// A fast sum with a fast product as one instruction, or null. On a GPU nothing else fuses: LLVM
// would pass a sum's permission on to a negated product that lacks it, and NVIDIA's assembler may
// fuse whatever has one.
Value* emit_fused_sum(Emitter& emitter, const ir::Node& sum) {
  llvm::IRBuilder<>& b = emitter.builder;
  for (const auto& [term, other] :
       {std::pair(sum.right(), sum.left()), std::pair(sum.left(), sum.right())}) {
    const ir::Value product = term->op == Op::neg ? term->operand() : term;
    if (product->op != Op::mul || !product->fast) continue;
    Value* factor = emitter.value(product->left());
    return b.CreateIntrinsic(intrinsic::fma, {factor->getType()},
                             {product == term ? factor : b.CreateFNeg(factor),
                              emitter.value(product->right()), emitter.value(other)});
  }
  return nullptr;
}

Value* emit_integer(llvm::IRBuilder<>& b, const ir::Node& node, const std::vector<Value*>& x) {
  const bool is_signed = is_signed_integer(node.dtype());
  const auto count = [&] {
    return b.CreateAnd(x[1], static_cast<std::uint64_t>(bit_width(node.dtype()) - 1));
  };
  switch (node.op) {
    case Op::neg: return b.CreateNeg(x[0]);
    case Op::abs: return b.CreateBinaryIntrinsic(intrinsic::abs, x[0], b.getFalse());
    case Op::bit_not: return b.CreateNot(x[0]);
    case Op::popcount: return b.CreateUnaryIntrinsic(intrinsic::ctpop, x[0]);
    case Op::count_leading_zeros:
      return b.CreateBinaryIntrinsic(intrinsic::ctlz, x[0], b.getFalse());
    case Op::add: return b.CreateAdd(x[0], x[1]);
    case Op::sub: return b.CreateSub(x[0], x[1]);
    case Op::mul: return b.CreateMul(x[0], x[1]);
    case Op::min:
      return b.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case Op::max:
      return b.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case Op::bit_and: return b.CreateAnd(x[0], x[1]);
    case Op::bit_or: return b.CreateOr(x[0], x[1]);
    case Op::bit_xor: return b.CreateXor(x[0], x[1]);
    case Op::shift_left: return b.CreateShl(x[0], count());
    case Op::shift_right:
      return is_signed ? b.CreateAShr(x[0], count()) : b.CreateLShr(x[0], count());
    default: reject(node);
  }
}

}  // namespace

Value* emit_arithmetic(Emitter& emitter, const ir::Node& node) {
  llvm::IRBuilder<>& b = emitter.builder;
  const DType type = node.operand_type();
  if (is_integer(type) && node.traits().divides) return emit_integer_division(emitter, node);
  if (node.op == Op::add && node.fast && is_for_gpu(b)) {
    if (Value* fused = emit_fused_sum(emitter, node)) return fused;
  }
  std::vector<Value*> x;
  x.reserve(node.operands.size());
  for (const ir::Value operand : node.operands)
    x.push_back(emitter.value(operand, node.type.varying));
  if (node.op == Op::select) return b.CreateSelect(emitter.to_condition(x[0]), x[1], x[2]);
  if (node.op == Op::bit_cast) return b.CreateBitCast(x[0], emitter.type(node.type));
  for (Value*& operand : x)
    operand = b.CreateBitCast(operand, computed_type(operand->getType(), type));
  const auto held = [&](Value* result) { return b.CreateBitCast(result, emitter.type(node.type)); };
  if (node.op == Op::cast || node.op == Op::index_cast) return held(emit_cast(emitter, node, x[0]));
  if (is_half(type) && !is_for_gpu(b)) reject(node);
  if (node.op == Op::rsqrt_estimate && !is_for_gpu(b))
    return emit_rsqrt_estimate(b, x[0], emitter.options.mask_registers);
  if (node.traits().math_function) return emit_routine_call(emitter, node, x);
  if (info(node.op).rule == ir::TypeRule::comparison) {
    return emitter.from_condition(emit_comparison(b, node.op, type, x[0], x[1]));
  }
  return is_float(type) ? held(emit_float(b, node, x)) : emit_integer(b, node, x);
}

}  // namespace taichi_lite::codegen
