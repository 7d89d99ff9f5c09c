// Integer division that is defined for every pair of operands and never traps.
#include "taichi_lite/codegen/llvm/emitter.h"

namespace taichi_lite::codegen {
namespace {

using ir::Op;
using llvm::Value;

// The divisor is neither 0 nor, if signed, -1.
Value* divide(llvm::IRBuilder<>& b, DType type, Value* dividend, Value* divisor) {
  const bool is_signed = is_signed_integer(type);
  llvm::Type* integers = dividend->getType();
  if (!integers->isVectorTy() || llvm::isa<llvm::Constant>(divisor) || bit_width(type) == 64) {
    return is_signed ? b.CreateSDiv(dividend, divisor) : b.CreateUDiv(dividend, divisor);
  }
  // There is no vector integer division. A float quotient with this many spare bits cannot round
  // across an integer.
  llvm::Type* floats =
      integers->getWithNewType(bit_width(type) == 32 ? b.getDoubleTy() : b.getFloatTy());
  const auto to_float = [&](Value* value) {
    return is_signed ? b.CreateSIToFP(value, floats) : b.CreateUIToFP(value, floats);
  };
  Value* quotient = b.CreateFDiv(to_float(dividend), to_float(divisor));
  return is_signed ? b.CreateFPToSI(quotient, integers) : b.CreateFPToUI(quotient, integers);
}

// With its bits flipped, a negative dividend rounds down under unsigned division.
Value* floor_by_positive(llvm::IRBuilder<>& b, DType type, Value* dividend, Value* divisor) {
  Value* sign = b.CreateAShr(dividend, static_cast<std::uint64_t>(bit_width(type) - 1));
  return b.CreateXor(b.CreateUDiv(b.CreateXor(dividend, sign), divisor), sign);
}

}  // namespace

Value* emit_integer_division(Emitter& emitter, const ir::Node& node) {
  llvm::IRBuilder<>& b = emitter.builder;
  const DType type = node.dtype();
  const bool is_signed = is_signed_integer(type);
  const bool floors = is_signed && (node.op == Op::floor_div || node.op == Op::floor_mod);
  const bool wants_quotient = node.op == Op::div || node.op == Op::floor_div;
  Value* dividend = emitter.value(node.left(), node.type.varying);
  Value* divisor = emitter.value(node.right(), node.type.varying);
  const auto remainder = [&](Value* quotient, Value* by) {
    return b.CreateSub(dividend, b.CreateMul(quotient, by));
  };

  if (node.right()->integer().value_or(0) > 0) {
    Value* quotient =
        floors ? floor_by_positive(b, type, dividend, divisor) : divide(b, type, dividend, divisor);
    return wants_quotient ? quotient : remainder(quotient, divisor);
  }

  // Division by 0 or -1 is multiplication by it, and leaves no remainder.
  Value* zero = llvm::Constant::getNullValue(divisor->getType());
  Value* one = llvm::ConstantInt::get(divisor->getType(), 1);
  Value* special =
      is_signed ? b.CreateICmpULE(b.CreateAdd(divisor, one), one) : b.CreateIsNull(divisor);
  Value* safe = b.CreateSelect(special, one, divisor);
  Value* quotient = divide(b, type, dividend, safe);
  Value* rest = remainder(quotient, safe);
  if (floors) {
    Value* overshot = b.CreateAnd(b.CreateIsNotNull(rest), b.CreateIsNeg(b.CreateXor(rest, safe)));
    quotient = b.CreateAdd(quotient, b.CreateSExt(overshot, quotient->getType()));
    rest = b.CreateAdd(rest, b.CreateSelect(overshot, safe, zero));
  }
  if (!wants_quotient) return rest;
  return b.CreateSelect(special, b.CreateAnd(b.CreateNeg(dividend), divisor), quotient);
}

}  // namespace taichi_lite::codegen
