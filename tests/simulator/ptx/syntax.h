// A PTX module as it is written, with no name resolved yet.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace simulator {

struct Type {
  enum class Kind : std::uint8_t { bits, unsigned_, signed_, float_, bfloat, predicate };
  Kind kind;
  int width;            // in bits, of the whole value
  bool packed = false;  // two 16-bit floats

  // Takes a name without its dot, such as "s32".
  static std::optional<Type> named(std::string_view name);
  bool is_float() const { return kind == Kind::float_ || kind == Kind::bfloat; }
  bool is_half() const { return is_float() && (width == 16 || packed); }
  bool is_signed() const { return kind == Kind::signed_; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type pred{Type::Kind::predicate, 1};
inline constexpr Type b16{Type::Kind::bits, 16};
inline constexpr Type b32{Type::Kind::bits, 32};
inline constexpr Type b64{Type::Kind::bits, 64};
inline constexpr Type f32{Type::Kind::float_, 32};
inline constexpr Type f64{Type::Kind::float_, 64};

enum class Space : std::uint8_t { generic, global, constant, shared, local, parameter, register_ };

// An operand as the text spells it. The decoder resolves it to an Operand, a place in a warp.
struct ParsedOperand {
  enum class Kind : std::uint8_t { name, integer, float32, float64, address, list };
  Kind kind = Kind::integer;
  std::string name;        // also the base of an address, where it may be empty
  std::uint64_t bits = 0;  // a literal, or the offset from a name
  bool negated = false;
  std::vector<ParsedOperand> elements;  // of {a, b}, (a, b) or a|b
};

struct Variable {
  int line = 0;
  Space space = Space::global;
  Type type = b32;
  std::string name;
  std::uint64_t alignment = 1;
  std::uint64_t bytes = 0;  // zero for an array with no size
  int register_count = 0;   // as in %r<4>
  std::vector<ParsedOperand> initializer;
};

struct Operation {
  int line = 0;
  std::optional<ParsedOperand> guard;
  std::string opcode;  // with its modifiers
  std::vector<ParsedOperand> operands;
};

struct Label {
  std::string name;
  std::vector<std::string> branch_targets;
};

struct Scope;
using Statement = std::variant<Operation, Variable, Label, Scope>;
struct Scope {
  std::vector<Statement> statements;
};

struct Function {
  std::string name;
  bool is_entry = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  int most_threads = 0;      // .maxntid, or zero
  int required_threads = 0;  // .reqntid, or zero
  Scope body;
};

struct ModuleSyntax {
  int version = 0;  // as 78 for PTX 7.8
  int target = 0;   // as 90 for sm_90
  std::vector<Variable> variables;
  std::vector<Function> functions;  // only those that have a body
};

// Throws a Failure that names the line.
ModuleSyntax parse(std::string_view text);

// The bits of a literal as a value of this type, unless it is of the wrong kind.
std::optional<std::uint64_t> literal_bits(const ParsedOperand& parsed, Type type);

}  // namespace simulator
