#include "ptx/kernel_builder.h"

#include <algorithm>
#include <charconv>

#include "failure.h"
#include "instructions/decoder.h"
#include "machine/special_registers.h"
#include "ptx/block_order.h"

namespace simulator {
namespace {

constexpr std::uint64_t static_shared_limit = 48 * 1024;
constexpr std::uint64_t local_limit = 512 * 1024;
constexpr std::uint64_t widest_access = 16;

std::uint32_t row_bytes(int width) { return warp_size * (width == 64 ? 8 : 4); }

}  // namespace

KernelBuilder::KernelBuilder(const ModuleSyntax& module, Symbols globals)
    : module_(module), globals_(std::move(globals)), carry_flag_(new_register(1)) {
  // An operand that nothing sets then reads as true, or as a row of either width.
  constant(~std::uint64_t{0}, 64);
  kernel_.shared.add(0, 1);
}

Kernel KernelBuilder::build(const ModuleSyntax& module, const Symbols& globals,
                            const Function& entry) {
  KernelBuilder builder(module, globals);
  Kernel& kernel = builder.kernel_;
  kernel.name = entry.name;
  kernel.target = module.target;
  kernel.most_threads = entry.most_threads;
  kernel.required_threads = entry.required_threads;
  Symbols parameters;
  for (const Variable& parameter : entry.parameters) {
    parameters[parameter.name] = {
        .space = Space::parameter,
        .address = kernel.parameters.add(parameter.bytes, parameter.alignment)};
  }
  builder.add_function(entry, std::move(parameters));
  builder.finish();
  return std::move(kernel);
}

void KernelBuilder::finish() {
  kernel_.code.push_back({.flow = Flow::exit});
  for (Instruction& instruction : kernel_.code) {
    if (instruction.flow != Flow::branch) continue;
    instruction.immediate = static_cast<std::int64_t>(label_positions_[instruction.immediate]);
  }
  kernel_.code = order_blocks(kernel_.code);

  // What follows each of these, dynamic shared memory or the next lane's frame, must be aligned.
  for (Segments* segments : {&kernel_.shared, &kernel_.local}) segments->add(0, widest_access);
  const auto limit = [&](const char* what, std::uint64_t bytes, std::uint64_t most) {
    if (bytes <= most) return;
    fail(Status::invalid_ptx, kernel_.name, " uses too much ", what, ": ", bytes, " bytes of ",
         most);
  };
  limit("shared data", kernel_.shared.bytes, static_shared_limit);
  limit("local memory", kernel_.local.bytes, local_limit);
  limit("parameter space", kernel_.parameters.bytes, module_.version >= 81 ? 32764 : 4096);
  kernel_.dynamic_shared_limit = static_shared_limit - kernel_.shared.bytes;
}

Operand KernelBuilder::new_register(int width) {
  Operand operand{kernel_.register_bytes, Operand::Bank::registers};
  if (width > 1) {
    kernel_.register_bytes += row_bytes(width);
    return operand;
  }
  // Predicates share cache lines.
  if (next_predicate_ % sizeof(CacheLine) == 0) {
    next_predicate_ = kernel_.register_bytes;
    kernel_.register_bytes += sizeof(CacheLine);
  }
  operand.offset = next_predicate_;
  next_predicate_ += sizeof(Mask);
  return operand;
}

// None is reused: lanes may pause within an operation while others run, and a row that those use at
// another width would overlap their elements.
Operand KernelBuilder::temporary() { return new_register(64); }

Operand KernelBuilder::constant(std::uint64_t bits, int width) {
  if (width == 1) return {.negated = bits == 0};
  if (width < 64) bits = (bits << 32) | static_cast<std::uint32_t>(bits);
  const auto [entry, is_new] = constants_.try_emplace({bits, row_bytes(width)});
  if (is_new) {
    const std::size_t first = kernel_.constants.size();
    kernel_.constants.resize(first + row_bytes(width) / sizeof(CacheLine));
    std::fill_n(reinterpret_cast<std::uint64_t*>(&kernel_.constants[first]),
                row_bytes(width) / sizeof bits, bits);
    entry->second.offset = first * sizeof(CacheLine);
  }
  return entry->second;
}

Symbol KernelBuilder::allocate(const Variable& variable) {
  switch (variable.space) {
    case Space::register_:
      return {.width = variable.type.width, .operand = new_register(variable.type.width)};
    case Space::shared: {
      const auto [entry, is_new] = shared_variables_.try_emplace(&variable, Space::shared);
      if (is_new) {
        entry->second.address = variable.bytes == 0
                                    ? 1U << Segments::address_bits
                                    : kernel_.shared.add(variable.bytes, variable.alignment);
      }
      return entry->second;
    }
    // The parameters of a call are private to a thread, as local memory is.
    case Space::parameter:
    case Space::local:
      return {.space = Space::local,
              .address = kernel_.local.add(variable.bytes, variable.alignment)};
    default:
      fail(Status::invalid_ptx, "line ", variable.line, ": ", variable.name,
           " must be declared outside the function");
  }
}

std::optional<Symbol> KernelBuilder::find(const std::string& name) {
  const std::size_t stem = name.find_last_not_of("0123456789") + 1;
  int number = -1;
  std::from_chars(name.data() + stem, name.data() + name.size(), number);
  std::vector<Names>& scopes = calls_.back().scopes;
  for (std::size_t depth = scopes.size(); depth-- > 0;) {
    Names& names = scopes[depth];
    if (const auto found = names.symbols.find(name); found != names.symbols.end()) {
      return found->second;
    }
    const auto range = names.register_ranges.find(name.substr(0, stem));
    if (range != names.register_ranges.end() && number >= 0 &&
        number < range->second->register_count) {
      return names.symbols[name] = allocate(*range->second);
    }
  }
  if (const auto found = globals_.find(name); found != globals_.end()) return found->second;
  for (const Variable& variable : module_.variables) {
    if (variable.name == name) return allocate(variable);
  }
  if (const auto value = find_special_register(name)) {
    kernel_.special_registers.push_back({new_register(32), value});
    return globals_[name] = {.width = 32, .operand = kernel_.special_registers.back().operand};
  }
  return std::nullopt;
}

int KernelBuilder::new_label() {
  label_positions_.push_back(0);
  return static_cast<int>(label_positions_.size()) - 1;
}

const std::pair<int, const Label*>& KernelBuilder::label_named(const std::string& name) const {
  const std::vector<Names>& scopes = calls_.back().scopes;
  for (std::size_t depth = scopes.size(); depth-- > 0;) {
    const auto found = scopes[depth].labels.find(name);
    if (found != scopes[depth].labels.end()) return found->second;
  }
  fail(Status::invalid_ptx, "unknown label '", name, "'");
}

int KernelBuilder::find_label(const std::string& name) const { return label_named(name).first; }

const std::vector<std::string>& KernelBuilder::find_branch_targets(const std::string& name) const {
  return label_named(name).second->branch_targets;
}

void KernelBuilder::inline_call(const std::string& name, const std::vector<ParsedOperand>& results,
                                const std::vector<ParsedOperand>& arguments) {
  const auto callee = std::ranges::find(module_.functions, name, &Function::name);
  if (callee == module_.functions.end() || callee->is_entry) {
    fail(Status::invalid_ptx, "unresolved function '", name, "'");
  }
  if (std::ranges::find(calls_, &*callee, &Call::function) != calls_.end()) {
    fail(Status::invalid_ptx, "the simulator does not run recursive calls");
  }
  Symbols parameters;
  const auto bind = [&](const std::vector<Variable>& formal,
                        const std::vector<ParsedOperand>& actual) {
    if (formal.size() != actual.size()) fail(Status::invalid_ptx, "wrong number of arguments");
    for (std::size_t index = 0; index < formal.size(); ++index) {
      const std::optional<Symbol> symbol = find(actual[index].name);
      if (!symbol || symbol->space != Space::local) {
        fail(Status::invalid_ptx, "an argument must be a .param variable");
      }
      parameters[formal[index].name] = *symbol;
    }
  };
  bind(callee->results, results);
  bind(callee->parameters, arguments);
  add_function(*callee, std::move(parameters));
}

void KernelBuilder::add_function(const Function& function, Symbols parameters) {
  calls_.push_back({&function, new_label(), {Names{std::move(parameters)}}});
  add_scope(function.body);
  place_label(return_label());
  calls_.pop_back();
}

void KernelBuilder::add_scope(const Scope& scope) {
  Names names;
  for (const Statement& statement : scope.statements) {
    if (const auto* label = std::get_if<Label>(&statement)) {
      if (!names.labels.try_emplace(label->name, new_label(), label).second) {
        fail(Status::invalid_ptx, "the label '", label->name, "' is defined twice");
      }
    } else if (const auto* variable = std::get_if<Variable>(&statement)) {
      if (variable->register_count > 0) {
        names.register_ranges[variable->name] = variable;
      } else {
        names.symbols[variable->name] = allocate(*variable);
      }
    }
  }
  calls_.back().scopes.push_back(std::move(names));
  for (const Statement& statement : scope.statements) {
    if (const auto* operation = std::get_if<Operation>(&statement)) {
      Decoder::decode(*this, *operation);
    } else if (const auto* label = std::get_if<Label>(&statement)) {
      place_label(find_label(label->name));
    } else if (const auto* inner = std::get_if<Scope>(&statement)) {
      add_scope(*inner);
    }
  }
  calls_.back().scopes.pop_back();
}

}  // namespace simulator
