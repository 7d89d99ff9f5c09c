// Integer division that is defined for every pair of operands and never traps. No instruction
// divides vectors of integers, so lanes go by way of floats.
#include "taichi_lite/codegen/llvm/emitter.h"
#include "taichi_lite/codegen/llvm/seldom.h"

namespace taichi_lite::codegen {
namespace {

using ir::Op;
using llvm::Value;

struct Outcome {
  Value* quotient;
  Value* remainder;
};

// The divisors of its functions are neither 0 nor, if signed, -1. One that all lanes share stays a
// scalar, so that what is computed from it alone is computed once.
class Division {
 public:
  Division(Emitter& emitter, const ir::Node& node)
      : emitter_(emitter),
        b_(emitter.builder),
        node_(node),
        bits_(bit_width(node.dtype())),
        is_signed_(is_signed_integer(node.dtype())),
        floors_(is_signed_ && (node.op == Op::floor_div || node.op == Op::floor_mod)),
        dividend_(emitter.value(node.left(), node.type.varying)) {}

  Value* emit() {
    const bool wants_quotient = node_.op == Op::div || node_.op == Op::floor_div;
    Value* divisor = emitter_.value(node_.right());
    if (node_.right()->integer().value_or(0) > 0) {
      const Outcome outcome =
          floors_ ? floor_by_positive(divisor) : divide(dividend_, divisor, is_signed_);
      return wants_quotient ? outcome.quotient : outcome.remainder;
    }
    // Division by 0 or -1 is multiplication by it, and leaves no remainder.
    Value* one = llvm::ConstantInt::get(divisor->getType(), 1);
    Value* special =
        is_signed_ ? b_.CreateICmpULE(b_.CreateAdd(divisor, one), one) : b_.CreateIsNull(divisor);
    Value* safe = select_seldom(b_, special, one, divisor);
    Outcome outcome = divide(dividend_, safe, is_signed_);
    if (floors_) outcome = round_down(outcome, spread(safe));
    if (!wants_quotient) return outcome.remainder;
    return select_seldom(b_, special, b_.CreateAnd(b_.CreateNeg(dividend_), spread(divisor)),
                         outcome.quotient);
  }

 private:
  Value* spread(Value* value) {
    if (!node_.type.varying || value->getType()->isVectorTy()) return value;
    return b_.CreateVectorSplat(static_cast<unsigned>(emitter_.options.lanes), value);
  }

  Outcome with_remainder(Value* dividend, Value* divisor, Value* quotient) {
    return {quotient, b_.CreateSub(dividend, b_.CreateMul(quotient, spread(divisor)))};
  }

  Value* sign_of(Value* value) {
    return b_.CreateAShr(value, static_cast<std::uint64_t>(bits_ - 1));
  }

  // With its bits flipped, a negative dividend rounds down under unsigned division.
  Outcome floor_by_positive(Value* divisor) {
    Value* sign = sign_of(dividend_);
    const Outcome flipped = divide(b_.CreateXor(dividend_, sign), divisor, false);
    return {
        b_.CreateXor(flipped.quotient, sign),
        b_.CreateAdd(b_.CreateXor(flipped.remainder, sign), b_.CreateAnd(sign, spread(divisor)))};
  }

  Outcome round_down(Outcome truncated, Value* divisor) {
    const auto [quotient, rest] = truncated;
    Value* overshot =
        b_.CreateAnd(b_.CreateIsNotNull(rest), b_.CreateIsNeg(b_.CreateXor(rest, divisor)));
    return {b_.CreateAdd(quotient, b_.CreateSExt(overshot, quotient->getType())),
            b_.CreateSelect(overshot, b_.CreateAdd(rest, divisor), rest)};
  }

  // Rounds toward zero.
  Outcome divide(Value* dividend, Value* divisor, bool is_signed) {
    // AVX-512 brought conversions between 64-bit integers and floats along with mask registers.
    if (node_.type.varying && bits_ == 64 && emitter_.options.mask_registers)
      return is_signed ? divide_long_signed(dividend, divisor) : divide_long(dividend, divisor);
    if (node_.type.varying && bits_ < 64 && !llvm::isa<llvm::Constant>(divisor))
      return with_remainder(dividend, divisor, short_quotient(divisor));
    Value* by = spread(divisor);
    Value* quotient = is_signed ? b_.CreateSDiv(dividend, by) : b_.CreateUDiv(dividend, by);
    return {quotient, is_signed ? b_.CreateSRem(dividend, by) : b_.CreateURem(dividend, by)};
  }

  Value* to_float(Value* value, llvm::Type* scalar, bool is_signed) {
    llvm::Type* type = value->getType()->getWithNewType(scalar);
    return is_signed ? b_.CreateSIToFP(value, type) : b_.CreateUIToFP(value, type);
  }

  Value* to_integer(Value* value, bool is_signed) {
    llvm::Type* type = dividend_->getType();
    return is_signed ? b_.CreateFPToSI(value, type) : b_.CreateFPToUI(value, type);
  }

  // `numerator / divisor` in every lane, as f64.
  Value* reciprocal(double numerator, Value* divisor, bool is_signed) {
    Value* by = to_float(divisor, b_.getDoubleTy(), is_signed);
    return spread(b_.CreateFDiv(llvm::ConstantFP::get(by->getType(), numerator), by));
  }

  // A float quotient cannot round across an integer while the dividend fits the significand.
  Value* quotient_in(llvm::Type* scalar, Value* divisor) {
    return to_integer(b_.CreateFDiv(to_float(dividend_, scalar, is_signed_),
                                    spread(to_float(divisor, scalar, is_signed_))),
                      is_signed_);
  }

  Value* short_quotient(Value* divisor) {
    if (bits_ < 32) return quotient_in(b_.getFloatTy(), divisor);
    if (!divisor->getType()->isVectorTy()) {
      // The excess outweighs the rounding errors, and is too small to reach the next integer.
      return to_integer(b_.CreateFMul(to_float(dividend_, b_.getDoubleTy(), is_signed_),
                                      reciprocal(1 + 0x1p-48, divisor, is_signed_)),
                        is_signed_);
    }
    // Most dividends are small enough for f32, which divides several times as fast.
    constexpr std::uint64_t exact = std::uint64_t{1} << 24;
    Value* dividend = emitter_.value(node_.left());
    Value* size = is_signed_
                      ? b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, dividend, b_.getFalse())
                      : dividend;
    Value* is_large = b_.CreateICmpUGE(size, llvm::ConstantInt::get(size->getType(), exact));
    if (is_large->getType()->isVectorTy()) is_large = b_.CreateOrReduce(is_large);
    llvm::BasicBlock* large = emitter_.add_block("large");
    llvm::BasicBlock* small = emitter_.add_block("small");
    llvm::BasicBlock* after = emitter_.add_block("divided");
    b_.CreateCondBr(is_large, large, small);
    llvm::PHINode* quotient = llvm::IRBuilder<>(after).CreatePHI(dividend_->getType(), 2);
    for (llvm::BasicBlock* block : {large, small}) {
      b_.SetInsertPoint(block);
      quotient->addIncoming(
          quotient_in(block == large ? b_.getDoubleTy() : b_.getFloatTy(), divisor), block);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
    return quotient;
  }

  // Unsigned long division with two digits. The reciprocal errs low by at most 2^-49, so the first
  // digit leaves under 2^16 divisors, and the second at most one.
  Outcome divide_long(Value* dividend, Value* divisor) {
    Value* factor = reciprocal(1 - 0x1p-50, divisor, false);
    const auto digit = [&](Value* rest) {
      Value* estimate = b_.CreateFMul(to_float(rest, b_.getDoubleTy(), false), factor);
      return with_remainder(rest, divisor, to_integer(estimate, false));
    };
    const Outcome first = digit(dividend);
    const Outcome second = digit(first.remainder);
    Value* by = spread(divisor);
    Value* is_short = b_.CreateICmpUGE(second.remainder, by);
    Value* sum = b_.CreateAdd(first.quotient, second.quotient);
    return {b_.CreateAdd(sum, b_.CreateZExt(is_short, sum->getType())),
            b_.CreateSelect(is_short, b_.CreateSub(second.remainder, by), second.remainder)};
  }

  Outcome divide_long_signed(Value* dividend, Value* divisor) {
    const auto with_sign = [&](Value* value, Value* sign) {
      return b_.CreateSub(b_.CreateXor(value, sign), sign);
    };
    Value* above = sign_of(dividend);
    Value* below = sign_of(divisor);
    const Outcome sizes = divide_long(with_sign(dividend, above), with_sign(divisor, below));
    return {with_sign(sizes.quotient, b_.CreateXor(above, spread(below))),
            with_sign(sizes.remainder, above)};
  }

  Emitter& emitter_;
  llvm::IRBuilder<>& b_;
  const ir::Node& node_;
  int bits_;
  bool is_signed_;
  bool floors_;
  Value* dividend_;
};

}  // namespace

Value* emit_integer_division(Emitter& emitter, const ir::Node& node) {
  return Division(emitter, node).emit();
}

}  // namespace taichi_lite::codegen
