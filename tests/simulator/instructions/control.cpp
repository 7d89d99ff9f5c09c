// Branches, calls and the ways to stop.
#include "instructions/decoder.h"
#include "instructions/lanewise.h"

namespace simulator {
namespace {

Instruction& jump(Decoder& decoder, int label) {
  Instruction& instruction = decoder.emit(nullptr, {});
  instruction.flow = Flow::branch;
  instruction.immediate = label;
  return instruction;
}

// For an operation that becomes several blocks: lanes whose guard is false jump past them all.
int skip_unless_guard(Decoder& decoder) {
  const int end = decoder.builder().new_label();
  Operand& guard = jump(decoder, end).guard;
  guard.negated = !guard.negated;
  if (guard.bank == Operand::Bank::constants) decoder.builder().kernel().code.pop_back();
  return end;
}

void branch(Decoder& decoder) {
  decoder.accept("uni");
  jump(decoder, decoder.builder().find_label(decoder.parsed_operand(0).name));
}

void stop(Decoder& decoder) { decoder.emit(nullptr, {}).flow = Flow::exit; }

void indexed_branch(Decoder& decoder) {
  decoder.expect_one({"idx"});
  decoder.accept("uni");
  KernelBuilder& builder = decoder.builder();
  const int end = skip_unless_guard(decoder);
  const Operand index = decoder.source(0, b32);
  const Operand taken = builder.temporary();
  int number = 0;
  for (const std::string& target : builder.find_branch_targets(decoder.parsed_operand(1).name)) {
    decoder.emit(lanewise([](int a, int b) { return a == b; }),
                 {taken, index, decoder.constant(number++)});
    jump(decoder, builder.find_label(target)).guard = taken;
  }
  decoder.emit(
      [](const Instruction&, Warp&, Mask) {
        fail(Status::illegal_instruction, "the index of brx.idx is out of range");
      },
      {});
  stop(decoder);
  builder.place_label(end);
}

void call(Decoder& decoder) {
  decoder.accept("uni");
  const bool returns = decoder.parsed_operand(0).kind == ParsedOperand::Kind::list;
  const std::size_t name = returns ? 1 : 0;
  const std::vector<ParsedOperand> none;
  const int end = skip_unless_guard(decoder);
  decoder.builder().inline_call(
      decoder.parsed_operand(name).name, returns ? decoder.parsed_operand(0).elements : none,
      decoder.operand_count() > name + 1 ? decoder.parsed_operand(name + 1).elements : none);
  decoder.builder().place_label(end);
}

void return_to_caller(Decoder& decoder) {
  decoder.accept("uni");
  jump(decoder, decoder.builder().return_label());
}

void trap(Decoder& decoder) {
  decoder.emit([](const Instruction&, Warp&, Mask) { fail(Status::launch_failed, "trap"); }, {});
}

void sleep(Decoder& decoder) {
  decoder.source(0, decoder.type("u32"));
  decoder.emit([](const Instruction&, Warp&, Mask) {}, {}).flow = Flow::poll;
}

}  // namespace

InstructionSet control_instructions() {
  return {{"bra", branch}, {"brx", indexed_branch}, {"call", call},      {"ret", return_to_caller},
          {"exit", stop},  {"trap", trap},          {"nanosleep", sleep}};
}

}  // namespace simulator
