#include "taichi_lite/runtime/message.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace taichi_lite {
namespace {

// Widths and precisions have at most this many digits, which bounds the text of one value.
constexpr std::size_t max_digits = 4;

// Drops the leading characters that are among `allowed`, and counts them.
std::size_t skip(std::string_view& text, std::string_view allowed) {
  const std::size_t count = std::min(text.find_first_not_of(allowed), text.size());
  text.remove_prefix(count);
  return count;
}

template <typename Value>
std::string print_value(const std::string& pattern, Value value) {
  const int length = std::snprintf(nullptr, 0, pattern.c_str(), value);
  std::string text(static_cast<std::size_t>(std::max(length, 0)), '\0');
  std::snprintf(text.data(), text.size() + 1, pattern.c_str(), value);
  return text;
}

std::string format_value(std::string conversion, DType type, Bits bits) {
  check_conversion(conversion, type);
  if (is_float(type)) {
    if (conversion.empty()) conversion = type == DType::f64 ? ".12f" : "f";
    const double value = decode_float(type, bits);
    // A NaN's sign means nothing and differs between backends.
    return print_value('%' + conversion, std::isnan(value) ? std::abs(value) : value);
  }
  if (conversion.empty()) conversion = "d";
  const char letter = conversion.back();
  conversion.pop_back();
  const std::string prefix = '%' + conversion + "ll";
  const bool decimal = letter == 'd' || letter == 'i';
  if (decimal && (type != DType::u64 || bits < sign_bit(type))) {
    return print_value(prefix + 'd', static_cast<long long>(decode_integer(type, bits)));
  }
  return print_value(prefix + (decimal ? 'u' : letter), static_cast<unsigned long long>(bits));
}

}  // namespace

std::size_t Message::value_count() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(parts, [](const MessagePart& part) { return part.value.has_value(); }));
}

void check_conversion(const std::string& conversion, DType type) {
  if (conversion.empty()) return;
  constexpr std::string_view digits = "0123456789";
  std::string_view rest = conversion;
  skip(rest, "-+ #0");
  std::size_t longest = skip(rest, digits);
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    longest = std::max(longest, skip(rest, digits));
  }
  if (rest.size() != 1 || longest > max_digits) {
    throw Error(ErrorKind::type,
                concatenate("'", conversion, "' is not a valid format; the form is ",
                            "[flags][width][.precision]letter, as in 8.3f"));
  }
  const std::string_view letters = is_float(type) ? "fFeEgGaA" : "diuoxX";
  if (letters.find(rest.front()) == std::string_view::npos) {
    throw Error(ErrorKind::type,
                concatenate("the format '", conversion, "' doesn't match the type ", name(type),
                            "; end it with one of the letters ", letters));
  }
}

std::string format(const Message& message, std::span<const Bits> values) {
  std::string text;
  std::size_t next = 0;
  for (const MessagePart& part : message.parts) {
    if (!part.value) {
      text += part.text;
      continue;
    }
    expect(next < values.size(), "a message is given a word for each of its values");
    text += format_value(part.text, *part.value, values[next++] & bit_mask(*part.value));
  }
  return text;
}

void throw_failure(const Message& message, std::span<const Bits> values) {
  throw Error(ErrorKind::assertion, format(message, values), message.location);
}

}  // namespace taichi_lite
