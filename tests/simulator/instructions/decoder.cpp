#include "instructions/decoder.h"

#include <algorithm>

#include "instructions/lanewise.h"

namespace simulator {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
    parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
  }
  return parts;
}

InstructionSet::mapped_type find_instruction(const Decoder& decoder) {
  static const InstructionSet integers = integer_instructions();
  static const InstructionSet floats = float_instructions();
  static const InstructionSet halves = half_instructions();
  static const InstructionSet others = [] {
    InstructionSet all;
    for (const auto make :
         {bit_instructions, comparison_instructions, conversion_instructions, memory_instructions,
          atomic_instructions, collective_instructions, control_instructions}) {
      all.merge(make());
    }
    return all;
  }();
  const Type type = decoder.last_type().value_or(b32);
  const InstructionSet& overloads = type.is_half() ? halves : type.is_float() ? floats : integers;
  for (const InstructionSet* set : {&overloads, &others}) {
    if (const auto found = set->find(decoder.name()); found != set->end()) return found->second;
  }
  reject("unknown instruction");
}

}  // namespace

Decoder::Decoder(KernelBuilder& builder, const Operation& operation)
    : builder_(builder), operation_(operation), modifiers_(split(operation.opcode, '.')) {
  name_ = modifiers_.front();
  modifiers_.erase(modifiers_.begin());
  if (operation.guard) guard_ = source(*operation.guard, pred);
}

void Decoder::decode(KernelBuilder& builder, const Operation& operation) {
  try {
    Decoder decoder(builder, operation);
    find_instruction(decoder)(decoder);
    decoder.finish();
  } catch (const Failure& failure) {
    fail(failure.status, "line ", operation.line, ": ", operation.opcode, ": ", failure.what());
  }
}

void Decoder::finish() {
  if (!modifiers_.empty()) reject("unknown modifier .", modifiers_.front());
  if (std::popcount(operands_read_) != std::ssize(operation_.operands)) reject("too many operands");
  for (const auto& [handler, operands] : epilogue_) emit(handler, operands);
}

std::optional<Type> Decoder::last_type() const {
  for (std::size_t index = modifiers_.size(); index-- > 0;) {
    if (const auto type = Type::named(modifiers_[index])) return type;
  }
  return std::nullopt;
}

bool Decoder::has(std::string_view modifier) const {
  return std::ranges::find(modifiers_, modifier) != modifiers_.end();
}

bool Decoder::accept(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::accept_one(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (accept(modifier)) return static_cast<int>(&modifier - modifiers.begin());
  }
  return -1;
}

int Decoder::expect_one(std::initializer_list<std::string_view> modifiers) {
  const int choice = accept_one(modifiers);
  if (choice < 0) reject("a modifier such as .", *modifiers.begin(), " is missing");
  return choice;
}

Type Decoder::type(std::string_view allowed) {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Type> found = Type::named(modifier);
    if (!found) continue;
    if (std::ranges::count(split(allowed, ' '), modifier) == 0) break;
    accept(modifier);
    return *found;
  }
  reject("the type must be one of: ", allowed);
}

void Decoder::require_target(int target) const {
  if (builder_.kernel().target < target) reject("requires .target sm_", target, " or higher");
}

const ParsedOperand& Decoder::parsed_operand(std::size_t index) {
  if (index >= operand_count()) reject("too few operands");
  operands_read_ |= 1U << index;
  return operation_.operands[index];
}

Symbol Decoder::symbol(const std::string& name) const {
  const std::optional<Symbol> found = builder_.find(name);
  if (!found) reject("unknown symbol '", name, "'");
  return *found;
}

Symbol Decoder::register_for(const ParsedOperand& parsed, Type type, Fit fit) const {
  if (parsed.kind != ParsedOperand::Kind::name || parsed.bits != 0)
    reject("an operand has the wrong form");
  Symbol found = symbol(parsed.name);
  if (found.space != Space::register_) reject(parsed.name, " is not a register");
  if (fit == Fit::exact ? found.width != type.width : found.width < type.width) {
    reject(parsed.name, " has ", found.width, " bits where ", type.width, " are needed");
  }
  if (parsed.negated && type != pred) reject("only a predicate can be negated");
  found.operand.negated = parsed.negated;
  return found;
}

Operand Decoder::source(const ParsedOperand& parsed, Type type, Fit fit) {
  if (const auto bits = literal_bits(parsed, type)) return constant(*bits, type.width);
  const Symbol found = register_for(parsed, type, fit);
  if (found.width < 64 || type.width == 64) return found.operand;
  return evaluate(lanewise([](std::uint64_t a) -> std::uint32_t { return a; }), {found.operand});
}

Operand Decoder::source_or_address(const ParsedOperand& parsed, Type type) {
  if (parsed.kind != ParsedOperand::Kind::name) return source(parsed, type);
  const Symbol found = symbol(parsed.name);
  if (found.space == Space::register_) return source(parsed, type);
  return constant(found.address + parsed.bits, type.width);
}

Operand Decoder::destination(const ParsedOperand& parsed, Type type, Fit fit) {
  if (parsed.name == "_") return builder_.temporary();
  const Symbol found = register_for(parsed, type, fit);
  if (found.width < 64 || type.width == 64) return found.operand;
  const Operand narrow = builder_.temporary();
  const Handler extend = type.is_signed()
                             ? lanewise([](std::int32_t a) -> std::int64_t { return a; })
                             : lanewise([](std::uint32_t a) -> std::uint64_t { return a; });
  epilogue_.emplace_back(extend, std::vector{found.operand, narrow});
  return narrow;
}

std::pair<Operand, Operand> Decoder::destination_and_flag(Type type) {
  const ParsedOperand& first = parsed_operand(0);
  if (first.elements.size() != 2) return {destination(first, type), builder_.temporary()};
  return {destination(first.elements[0], type), destination(first.elements[1], pred)};
}

Instruction& Decoder::emit(Handler handler, const std::vector<Operand>& operands) {
  Instruction instruction{.execute = handler, .guard = guard_, .line = operation_.line};
  instruction.continues = std::exchange(has_emitted_, true);
  std::ranges::copy(operands, instruction.operands.begin());
  return builder_.kernel().code.emplace_back(instruction);
}

Operand Decoder::evaluate(Handler handler, std::vector<Operand> sources) {
  sources.insert(sources.begin(), builder_.temporary());
  return emit(handler, sources).operands[0];
}

void Decoder::compute(Handler handler, Type result, std::initializer_list<Type> sources) {
  std::vector operands{destination(0, result)};
  for (const Type type : sources) operands.push_back(source(operands.size(), type));
  emit(handler, operands);
}

void Decoder::copy(Operand to, Operand from, Type type) {
  emit(type == pred ? lanewise([](bool a) { return a; })
                    : for_width(type, []<class T>(T) { return lanewise([](T a) { return a; }); }),
       {to, from});
}

Operand Decoder::widen(Operand narrow) {
  return evaluate(lanewise([](std::uint32_t a) -> std::uint64_t { return a; }), {narrow});
}

}  // namespace simulator
