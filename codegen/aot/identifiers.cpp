#include "taichi_lite/codegen/aot/identifiers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <string_view>
#include <utility>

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

// Latin, Greek, Cyrillic, kana, Han and Hangul. Every C++20 compiler takes these anywhere in an
// identifier, whichever version of Unicode it knows.
constexpr std::array<std::pair<char32_t, char32_t>, 10> common_letters = {{{0xC0, 0xD6},
                                                                           {0xD8, 0xF6},
                                                                           {0xF8, 0x17F},
                                                                           {0x391, 0x3A1},
                                                                           {0x3A3, 0x3CE},
                                                                           {0x400, 0x45F},
                                                                           {0x3041, 0x3094},
                                                                           {0x30A1, 0x30FA},
                                                                           {0x4E00, 0x9FA5},
                                                                           {0xAC00, 0xD7A3}}};

// `character` is one UTF-8 sequence of several bytes.
std::string spelling_of(std::string_view character) {
  char32_t code = static_cast<unsigned char>(character[0]) & (0x7FU >> character.size());
  for (const unsigned char byte : character.substr(1)) code = code << 6 | (byte & 0x3FU);
  const auto holds = [&](const auto& range) { return range.first <= code && code <= range.second; };
  if (std::ranges::any_of(common_letters, holds)) return std::string(character);
  std::string digits;
  for (; code != 0 || digits.size() < 4; code >>= 4)
    digits.insert(0, 1, "0123456789abcdef"[code & 15]);
  return "u" + digits;
}

// The letters and digits, with one underscore for each gap between them.
std::string stem_of(std::string_view name, Letters letters) {
  std::string stem;
  bool after_gap = false;
  while (!name.empty()) {
    const int bytes = letters == Letters::any ? std::countl_one<unsigned char>(name[0]) : 0;
    const std::string_view character = name.substr(0, std::clamp(bytes, 1, 4));
    name.remove_prefix(character.size());
    const bool is_kept = character.size() > 1 || is_alphanumeric(character[0]);
    if (is_kept) {
      if (after_gap && !stem.empty()) stem += '_';
      stem += character.size() > 1 ? spelling_of(character) : std::string(character);
    }
    after_gap = !is_kept;
  }
  if (stem.empty()) return "unnamed";
  return is_digit(stem.front()) ? "n" + stem : stem;
}

std::string without_keyword(const std::string& stem) {
  return reserved.find(" " + stem + " ") == std::string_view::npos ? stem : stem + "_";
}

}  // namespace

std::vector<std::string> identifiers_for(std::span<const std::string> names, Letters letters) {
  std::vector<std::string> identifiers(names.size());
  std::set<std::string> taken;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::string& name = names[index];
    if (without_keyword(stem_of(name, letters)) == name && taken.insert(name).second) {
      identifiers[index] = name;
    }
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (!identifiers[index].empty()) continue;
    const std::string stem = stem_of(names[index], letters);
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
    if (is_alphanumeric(c) || std::string_view("_ .,:()[]<>-=").find(c) != std::string_view::npos) {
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
