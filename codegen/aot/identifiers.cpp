#include "taichi_lite/codegen/aot/identifiers.h"

#include <set>
#include <string_view>

namespace taichi_lite::aot {
namespace {

// The keywords of C++ and of its GNU dialect, the lower-case macros that a caller cannot avoid, and
// the name of the generated class.
constexpr std::string_view reserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class compl concept const consteval constexpr constinit const_cast continue"
    " contract_assert co_await co_return co_yield decltype default defined delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long"
    " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " assert errno linux offsetof stderr stdin stdout unix Kernels ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_alphanumeric(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// The letters and digits, with one underscore for each gap between them.
std::string stem_of(const std::string& name) {
  std::string stem;
  bool after_gap = false;
  for (const char c : name) {
    if (is_alphanumeric(c)) {
      if (after_gap && !stem.empty()) stem += '_';
      stem += c;
    }
    after_gap = !is_alphanumeric(c);
  }
  if (stem.empty()) return "unnamed";
  return is_digit(stem.front()) ? "n" + stem : stem;
}

std::string without_keyword(const std::string& stem) {
  return reserved.find(" " + stem + " ") == std::string_view::npos ? stem : stem + "_";
}

}  // namespace

std::vector<std::string> identifiers_for(std::span<const std::string> names) {
  std::vector<std::string> identifiers(names.size());
  std::set<std::string> taken;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::string& name = names[index];
    if (without_keyword(stem_of(name)) == name && taken.insert(name).second) {
      identifiers[index] = name;
    }
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (!identifiers[index].empty()) continue;
    const std::string stem = stem_of(names[index]);
    std::string candidate = without_keyword(stem);
    for (int number = 2; !taken.insert(candidate).second; ++number) {
      candidate = stem + "_" + std::to_string(number);
    }
    identifiers[index] = candidate;
  }
  return identifiers;
}

std::string string_literal(const std::string& text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (is_alphanumeric(c) || c == '_' || c == ' ' || c == '.') {
      literal += c;
      continue;
    }
    // Unlike a hexadecimal escape, an octal one ends after three digits.
    literal += '\\';
    for (const int shift : {6, 3, 0}) {
      literal += static_cast<char>('0' + ((static_cast<unsigned char>(c) >> shift) & 7));
    }
  }
  return literal + '"';
}

}  // namespace taichi_lite::aot
