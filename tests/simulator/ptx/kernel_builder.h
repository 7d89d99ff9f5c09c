// Turns an entry function into a Kernel: resolves names, gives each value a place, and inlines
// calls.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "machine/kernel.h"

namespace simulator {

struct Symbol {
  Space space = Space::register_;
  int width = 0;  // of a register
  Operand operand;
  std::uint64_t address = 0;  // of a variable
};

using Symbols = std::unordered_map<std::string, Symbol>;

class KernelBuilder {
 public:
  // `globals` has the module's variables in global and constant memory.
  static Kernel build(const ModuleSyntax& module, const Symbols& globals, const Function& entry);

  Kernel& kernel() { return kernel_; }
  std::optional<Symbol> find(const std::string& name);
  Operand constant(std::uint64_t bits, int width);
  // Holds a value until the end of the current operation.
  Operand temporary();
  Operand carry_flag() const { return carry_flag_; }

  // A branch holds a label's number until the code is complete.
  int new_label();
  void place_label(int label) { label_positions_[label] = kernel_.code.size(); }
  int find_label(const std::string& name) const;
  const std::vector<std::string>& find_branch_targets(const std::string& name) const;
  // Where `ret` goes.
  int return_label() const { return calls_.back().return_label; }

  void inline_call(const std::string& name, const std::vector<ParsedOperand>& results,
                   const std::vector<ParsedOperand>& arguments);

 private:
  struct Names {
    Symbols symbols;
    std::unordered_map<std::string, const Variable*> register_ranges;
    std::unordered_map<std::string, std::pair<int, const Label*>> labels;
  };
  struct Call {
    const Function* function;
    int return_label;
    std::vector<Names> scopes;
  };

  KernelBuilder(const ModuleSyntax& module, Symbols globals);
  Operand new_register(int width);
  Symbol allocate(const Variable& variable);
  const std::pair<int, const Label*>& label_named(const std::string& name) const;
  void add_function(const Function& function, Symbols parameters);
  void add_scope(const Scope& scope);
  void finish();

  const ModuleSyntax& module_;
  Symbols globals_;
  Kernel kernel_;
  std::vector<Call> calls_;
  std::vector<std::size_t> label_positions_;
  std::map<std::pair<std::uint64_t, int>, Operand> constants_;
  std::map<const Variable*, Symbol> shared_variables_;
  std::uint32_t next_predicate_ = 0;
  Operand carry_flag_;
};

}  // namespace simulator
