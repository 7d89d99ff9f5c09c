#include "instructions/addressing.h"

#include "instructions/lanewise.h"

namespace simulator {

Instruction& Address::emit(Decoder& decoder, Handler handler,
                           const std::vector<Operand>& operands) const {
  Instruction& instruction = decoder.emit(handler, operands);
  instruction.operands[base_slot] = base;
  instruction.space = space;
  instruction.immediate = offset;
  return instruction;
}

Space accept_space(Decoder& decoder) {
  if (decoder.accept("shared::cta")) return Space::shared;
  if (decoder.accept_one({"param::entry", "param::func"}) >= 0) return Space::parameter;
  return static_cast<Space>(1 +
                            decoder.accept_one({"global", "const", "shared", "local", "param"}));
}

Address decode_address(Decoder& decoder, std::size_t index) {
  Space space = accept_space(decoder);
  const ParsedOperand& parsed = decoder.parsed_operand(index);
  if (parsed.kind != ParsedOperand::Kind::address) reject("an address must be in brackets");
  const auto offset = static_cast<std::int64_t>(parsed.bits);
  if (parsed.name.empty()) return {space, decoder.constant(0, 64), offset};

  const Symbol symbol = decoder.symbol(parsed.name);
  if (symbol.space == Space::register_) {
    if (symbol.width == 64) return {space, symbol.operand, offset};
    if (symbol.width != 32 || space < Space::shared)
      reject(parsed.name, " is too narrow an address");
    // The sum wraps at 32 bits, and compilers count on that.
    const Handler add =
        lanewise([](std::uint32_t a, std::uint32_t b) -> std::uint64_t { return a + b; });
    return {space, decoder.evaluate(add, {symbol.operand, decoder.constant(offset)}), 0};
  }
  const bool is_call_parameter = space == Space::parameter && symbol.space == Space::local;
  if (space == Space::generic || is_call_parameter) space = symbol.space;
  if (space != symbol.space) reject(parsed.name, " is in another state space");
  return {space, decoder.constant(symbol.address, 64), offset};
}

bool accept_scope(Decoder& decoder) { return decoder.accept_one({"cta", "gpu", "sys"}) >= 0; }

}  // namespace simulator
