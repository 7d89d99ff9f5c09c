// Catch2 under the same names in version 2 and version 3.
#pragma once

#if TAICHI_LITE_CATCH2_VERSION >= 3
#include <catch2/catch_approx.hpp>
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

#if TAICHI_LITE_CATCH2_VERSION >= 3
using Catch::Approx;
#endif

// Matches a string or an exception's message that holds `text`.
inline auto contains(const std::string& text) {
#if TAICHI_LITE_CATCH2_VERSION >= 3
  return Catch::Matchers::ContainsSubstring(text);
#else
  return Catch::Matchers::Contains(text);
#endif
}
