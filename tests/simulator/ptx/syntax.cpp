#include "ptx/syntax.h"

#include <bit>
#include <map>

namespace simulator {

std::optional<Type> Type::named(std::string_view name) {
  using enum Kind;
  static const std::map<std::string_view, Type> types{{"pred", pred},
                                                      {"b8", {bits, 8}},
                                                      {"b16", b16},
                                                      {"b32", b32},
                                                      {"b64", b64},
                                                      {"u8", {unsigned_, 8}},
                                                      {"u16", {unsigned_, 16}},
                                                      {"u32", {unsigned_, 32}},
                                                      {"u64", {unsigned_, 64}},
                                                      {"s8", {signed_, 8}},
                                                      {"s16", {signed_, 16}},
                                                      {"s32", {signed_, 32}},
                                                      {"s64", {signed_, 64}},
                                                      {"f16", {float_, 16}},
                                                      {"f16x2", {float_, 32, true}},
                                                      {"f32", f32},
                                                      {"f64", f64},
                                                      {"bf16", {bfloat, 16}},
                                                      {"bf16x2", {bfloat, 32, true}}};
  const auto found = types.find(name);
  if (found == types.end()) return std::nullopt;
  return found->second;
}

std::optional<std::uint64_t> literal_bits(const ParsedOperand& parsed, Type type) {
  switch (parsed.kind) {
    case ParsedOperand::Kind::integer:
      if (!type.is_float()) return parsed.bits;
      break;
    case ParsedOperand::Kind::float32:
      if (type == f32 || type == b32) return parsed.bits;
      if (type == f64) {
        const double value = std::bit_cast<float>(static_cast<std::uint32_t>(parsed.bits));
        return std::bit_cast<std::uint64_t>(value);
      }
      break;
    case ParsedOperand::Kind::float64:
      if (type == f64 || type == b64) return parsed.bits;
      if (type == f32) {
        return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(parsed.bits)));
      }
      break;
    default: break;
  }
  return std::nullopt;
}

}  // namespace simulator
