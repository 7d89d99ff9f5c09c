#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

#include "failure.h"
#include "ptx/syntax.h"

namespace simulator {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

bool is_word_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) ||
         std::string_view("_$%.").find(character) != std::string_view::npos;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { advance(); }

  ModuleSyntax module() {
    ModuleSyntax result;
    expect(".version");
    const std::string_view version = word();
    if (version.size() != 3 || version[1] != '.') reject("bad version ", version);
    result.version =
        static_cast<int>(digits(version.substr(0, 1)) * 10 + digits(version.substr(2)));
    expect(".target");
    std::string_view target = word();
    if (!target.starts_with("sm_")) reject("unknown target ", target);
    if (target.ends_with('a')) target.remove_suffix(1);
    result.target = static_cast<int>(digits(target.substr(3)));
    expect(".address_size");
    expect("64");
    while (!token_.empty()) {
      if (skip_annotation() || accept(".visible") || accept(".weak") || accept(".extern")) continue;
      if (token_ == ".entry" || token_ == ".func") {
        if (auto definition = function()) result.functions.push_back(std::move(*definition));
      } else {
        std::ranges::move(declarations(), std::back_inserter(result.variables));
      }
    }
    return result;
  }

 private:
  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail(Status::invalid_ptx, "line ", line_, ": ", parts...);
  }

  void skip(std::size_t length) {
    const std::string_view skipped = rest_.substr(0, length);
    line_ += static_cast<int>(std::ranges::count(skipped, '\n'));
    rest_.remove_prefix(skipped.size());
  }

  std::string_view advance() {
    const std::string_view previous = token_;
    skip(rest_.find_first_not_of(" \t\r\n"));
    while (rest_.starts_with("//") || rest_.starts_with("/*")) {
      skip(rest_.find(rest_[1] == '/' ? "\n" : "*/", 2));
      if (rest_.starts_with("*/")) skip(2);
      skip(rest_.find_first_not_of(" \t\r\n"));
    }
    std::size_t length = 0;
    while (length < rest_.size()) {
      if (is_word_character(rest_[length])) {
        ++length;
      } else if (length > 0 && rest_.substr(length).starts_with("::")) {
        length += 2;
      } else {
        break;
      }
    }
    if (rest_.starts_with('"')) length = rest_.find('"', 1) + 1;
    token_ = rest_.substr(0, std::max<std::size_t>(length, 1));
    rest_.remove_prefix(token_.size());
    return previous;
  }

  bool accept(std::string_view text) {
    if (token_ != text) return false;
    advance();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) reject("expected '", text, "' but found '", token_, "'");
  }

  std::string_view word() {
    if (token_.empty() || !is_word_character(token_[0])) reject("unexpected '", token_, "'");
    return advance();
  }

  std::uint64_t digits(std::string_view text, int base = 10) const {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || end != text.end()) reject("bad number '", text, "'");
    return value;
  }

  ParsedOperand number() {
    const bool negative = accept("-");
    std::string_view text = word();
    ParsedOperand parsed;
    const int prefix = text.size() > 2 && text[0] == '0' ? std::tolower(text[1]) : 0;
    if (prefix == 'f' || prefix == 'd') {
      parsed.kind = prefix == 'f' ? ParsedOperand::Kind::float32 : ParsedOperand::Kind::float64;
      parsed.bits = digits(text.substr(2), 16);
    } else if (text.find('.') != std::string_view::npos) {
      double value = 0;
      if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) {
        reject("bad number '", text, "'");
      }
      parsed.kind = ParsedOperand::Kind::float64;
      parsed.bits = std::bit_cast<std::uint64_t>(value);
    } else {
      if (text.ends_with('U')) text.remove_suffix(1);
      parsed.bits = prefix == 'x'   ? digits(text.substr(2), 16)
                    : prefix == 'b' ? digits(text.substr(2), 2)
                                    : digits(text, text[0] == '0' ? 8 : 10);
    }
    if (negative && parsed.kind == ParsedOperand::Kind::integer) {
      parsed.bits = -parsed.bits;
    } else if (negative) {
      parsed.bits ^= std::uint64_t{1} << (parsed.kind == ParsedOperand::Kind::float32 ? 31 : 63);
    }
    return parsed;
  }

  ParsedOperand list(std::string_view closer) {
    ParsedOperand result{.kind = ParsedOperand::Kind::list};
    if (accept(closer)) return result;
    do {
      result.elements.push_back(operand());
    } while (accept(","));
    expect(closer);
    return result;
  }

  ParsedOperand operand() {
    if (accept("{")) return list("}");
    if (accept("(")) return list(")");
    if (accept("[")) {
      ParsedOperand address = operand();
      address.kind = ParsedOperand::Kind::address;
      expect("]");
      return address;
    }
    if (token_ == "-" || (!token_.empty() && is_digit(token_[0]))) return number();
    ParsedOperand result{.kind = ParsedOperand::Kind::name};
    result.negated = accept("!");
    result.name = word();
    if (accept("+") || token_ == "-") result.bits = number().bits;
    if (accept("|"))
      return ParsedOperand{.kind = ParsedOperand::Kind::list, .elements = {result, operand()}};
    return result;
  }

  // Skips a directive that has no effect on what the program computes.
  bool skip_annotation() {
    if (token_ == ".loc" || token_ == ".file") {
      skip(rest_.find('\n'));
      advance();
      return true;
    }
    if (!accept(".pragma")) return false;
    advance();
    expect(";");
    return true;
  }

  std::optional<Space> space() {
    if (accept(".global")) return Space::global;
    if (accept(".const")) return Space::constant;
    if (accept(".shared")) return Space::shared;
    if (accept(".local")) return Space::local;
    if (accept(".param")) return Space::parameter;
    if (accept(".reg")) return Space::register_;
    return std::nullopt;
  }

  Variable specifiers() {
    Variable variable{.line = line_};
    const std::optional<Space> found = space();
    if (!found) reject("unknown directive '", token_, "'");
    variable.space = *found;
    if (accept(".align")) variable.alignment = number().bits;
    if (!std::has_single_bit(variable.alignment)) reject("alignment is not a power of two");
    const std::string_view name = word();
    const std::optional<Type> type = Type::named(name.substr(1));
    if (!type) reject("unknown type '", name, "'");
    variable.type = *type;
    variable.bytes = type->width / 8;
    variable.alignment = std::max(variable.alignment, variable.bytes);
    // These describe what a pointer points to, not the pointer.
    if (accept(".ptr")) {
      space();
      if (accept(".align")) number();
    }
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = word();
    if (accept("<")) {
      variable.register_count = static_cast<int>(number().bits);
      expect(">");
    }
    while (accept("[")) {
      variable.bytes *= token_ == "]" ? 0 : number().bits;
      expect("]");
    }
    if (accept("=")) {
      ParsedOperand value = operand();
      variable.initializer =
          value.kind == ParsedOperand::Kind::list ? std::move(value.elements) : std::vector{value};
    }
    return variable;
  }

  std::vector<Variable> declarations() {
    const Variable shared_part = specifiers();
    std::vector<Variable> variables;
    do {
      variables.push_back(declarator(shared_part));
    } while (accept(","));
    expect(";");
    return variables;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> variables;
    if (!accept("(") || accept(")")) return variables;
    do {
      variables.push_back(declarator(specifiers()));
    } while (accept(","));
    expect(")");
    return variables;
  }

  int product() {
    std::uint64_t value = number().bits;
    while (accept(",")) value *= number().bits;
    return static_cast<int>(value);
  }

  std::optional<Function> function() {
    Function result;
    result.is_entry = advance() == ".entry";
    result.results = parameters();
    result.name = word();
    result.parameters = parameters();
    while (!accept("{")) {
      if (accept(";")) return std::nullopt;
      if (accept(".maxntid")) {
        result.most_threads = product();
      } else if (accept(".reqntid")) {
        result.required_threads = product();
      } else if (accept(".minnctapersm") || accept(".maxnreg")) {
        number();
      } else if (!accept(".noreturn") && !skip_annotation()) {
        reject("unknown directive '", token_, "'");
      }
    }
    result.body = scope();
    return result;
  }

  Statement operation_or_label() {
    Operation operation{.line = line_};
    if (accept("@")) operation.guard = operand();
    operation.opcode = word();
    if (!operation.guard && accept(":")) {
      Label label{.name = operation.opcode};
      if (accept(".branchtargets")) {
        for (const ParsedOperand& target : list(";").elements)
          label.branch_targets.push_back(target.name);
      }
      return label;
    }
    operation.operands = list(";").elements;
    return operation;
  }

  Scope scope() {
    Scope result;
    while (!accept("}")) {
      if (skip_annotation()) continue;
      if (accept("{")) {
        result.statements.emplace_back(scope());
      } else if (token_.starts_with('.')) {
        // Inline assembly in NVIDIA's headers writes ".reg.b32" as one word.
        if (token_.starts_with(".reg.")) {
          rest_ = {token_.begin() + 4, rest_.end()};
          token_ = token_.substr(0, 4);
        }
        std::ranges::move(declarations(), std::back_inserter(result.statements));
      } else {
        result.statements.push_back(operation_or_label());
      }
    }
    return result;
  }

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

}  // namespace

ModuleSyntax parse(std::string_view text) { return Parser(text).module(); }

}  // namespace simulator
