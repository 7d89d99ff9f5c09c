// A body runs once, while its kernel is traced. These are the mistakes that follow from forgetting
// that, and the valid programs that look like them.
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "dsl_testing.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void* __asan_get_current_fake_stack();

namespace {

using Ints = std::vector<int>;
using Index = ti::Value<int>;
using Numbers = ti::Buffer<int>;

const std::string changes = "changes a C++ variable that is declared outside it";

// AddressSanitizer may keep local variables elsewhere, where no change is noticed.
bool are_variables_on_the_stack() {
  return __asan_get_current_fake_stack == nullptr || __asan_get_current_fake_stack() == nullptr;
}

template <typename Function>
std::string refusal_of(Function function) {
  try {
    const ti::Kernel<void(Numbers)> kernel("refused", function);
  } catch (const ti::Error& error) {
    return error.what();
  }
  return "accepted";
}

// For a variable of the kernel's function, and for one from outside that.
template <typename T>
void check_change_is_refused(T first, T second) {
  CHECK_THAT(refusal_of([=](ti::Builder& k, const Numbers& x) {
               T inner = first;
               k.if_(x[0] < 0, [&] { inner = second; });
             }),
             contains(changes));
  T outer = first;
  CHECK_THAT(refusal_of([&](ti::Builder& k, const Numbers& x) {
               k.if_(x[0] < 0, [&] { outer = second; });
             }),
             contains(changes));
}

TEST_CASE("a branch cannot assign to a C++ variable", "[dsl]") {
  if (!are_variables_on_the_stack()) return;
  const int line = __LINE__;
  const std::string message = refusal_of([](ti::Builder& k, const Numbers& x) {
    k.parallel_for(x, [&](const Index& i) {
      int sign = 1;
      k.if_(x[i] < 0, [&] { sign = -1; });
      x[i] *= sign;
    });
  });
  CHECK_THAT(message, contains(std::to_string(line + 4) + ": the body of if_ " + changes));
  CHECK_THAT(message, contains("k.variable("));

  check_change_is_refused(1.0F, -1.0F);
  check_change_is_refused(1.0, -1.0);
  check_change_is_refused(0.0, 2.0);
  check_change_is_refused(false, true);
  check_change_is_refused<std::int16_t>(0, 256);
  check_change_is_refused<std::int64_t>(0, 1);
  check_change_is_refused<const char*>("one", "other");
}

TEST_CASE("no kind of body can change a C++ variable", "[dsl]") {
  if (!are_variables_on_the_stack()) return;
  using Statement = void (*)(ti::Builder&, const Numbers&, int&);
  const std::array<std::pair<std::string, Statement>, 10> statements = {{
      {"parallel_for",
       [](auto& k, auto& x, int& n) { k.parallel_for(x, [&](const Index& i) { x[i] = n++; }); }},
      {"serial_for", [](auto& k, auto& x, int& n) { k.serial_for(x, [&](const Index&) { ++n; }); }},
      {"while_", [](auto& k, auto&, int& n) { k.while_([&] { return n < 9; }, [&] { ++n; }); }},
      {"while_", [](auto& k, auto& x, int& n) { k.while_([&] { return x[n++] < 9; }, [] {}); }},
      {"if_", [](auto& k, auto& x, int& n) { k.if_(x[0], [&] { n = 1; }, [] {}); }},
      {"if_", [](auto& k, auto& x, int& n) { k.if_(x[0], [] {}, [&] { n = 1; }); }},
      {"if_",
       [](auto& k, auto& x, int& n) { x[0] = k.if_(x[0], [&] { return ++n; }, [] { return 0; }); }},
      {"if_",
       [](auto& k, auto& x, int& n) { x[0] = k.if_(x[0], [] { return 0; }, [&] { return ++n; }); }},
      // The outer body leaves the variable as it found it.
      {"if_",
       [](auto& k, auto& x, int& n) {
         k.parallel_for(x, [&](const Index& i) {
           k.if_(x[i] < 0, [&] { n = 1; });
           x[i] = std::exchange(n, 0);
         });
       }},
      {"the function that is called here",
       [](auto& k, auto& x, int& n) {
         ti::RecursiveFunction<void(int)> visit(k, "visit");
         visit.define([&](const Index& depth) {
           ++n;
           k.if_(depth > 0, [&] { visit(depth - 1); });
         });
         visit(x[0]);
       }},
  }};
  for (const auto& entry : statements) {
    CHECK_THAT(refusal_of([&](ti::Builder& k, const Numbers& x) {
                 int count = 0;
                 entry.second(k, x, count);
               }),
               contains("the body of " + entry.first + " " + changes));
  }
}

TEST_CASE("a body cannot change a member, a container or a handle", "[dsl]") {
  if (!are_variables_on_the_stack()) return;
  const auto check = [](auto function) { CHECK_THAT(refusal_of(function), contains(changes)); };
  check([](ti::Builder& k, const Numbers& x) {
    std::array<int, 500> table{};
    k.if_(x[0], [&] { table.back() = 1; });
  });
  check([](ti::Builder& k, const Numbers& x) {
    std::vector<Index> found;
    k.serial_for(x, [&](const Index& i) { found.push_back(i); });
  });
  check([](ti::Builder& k, const Numbers& x) {
    std::optional<Index> chosen = x[0];
    const Index other = x[1];
    k.if_(other > *chosen, [&] { chosen.emplace(other); });
  });
  check([](ti::Builder& k, const Numbers& x) {
    std::optional<Index> chosen;
    const Index other = x[1];
    k.if_(other > x[0], [&] { chosen.emplace(other); });
  });
  check([](ti::Builder& k, const Numbers& x) {
    const std::array both = {x, x};
    const Numbers* from = &both.front();
    const Numbers* to = &both.back();
    k.serial_for(3, [&](const Index&) { std::swap(from, to); });
  });
  check([](ti::Builder& k, const Numbers& x) {
    k.serial_for(x, [&x, next = 0](const Index& i) mutable { x[i] = next++; });
  });
  check([next = 0](ti::Builder& k, const Numbers& x) mutable {
    k.serial_for(x, [&](const Index& i) { x[i] = next++; });
  });
}

TEST_CASE("a branch that only returns is refused", "[dsl]") {
  const int line = __LINE__;
  const std::string message = refusal_of([](ti::Builder& k, const Numbers& x) {
    k.parallel_for(x, [&](const Index& i) {
      k.if_(x[i] < 0, [&] { return; });  // NOLINT(readability-redundant-control-flow)
      x[i] = 0;
    });
  });
  CHECK_THAT(message, contains(std::to_string(line + 3) + ": the body of if_ adds nothing"));
  CHECK_THAT(message, contains("k.continue_()"));
  CHECK_THAT(message, contains(".check_bodies = false"));
}

TEST_CASE("an exception cannot serve to leave a body", "[dsl]") {
  CHECK_THAT(refusal_of([](ti::Builder& k, const Numbers& x) {
               try {
                 k.serial_for(x, [&](const Index& i) {
                   k.if_(x[i] < 0, [] { throw std::runtime_error("found"); });
                 });
               } catch (const std::runtime_error&) {
                 x[0] = 1;
               }
             }),
             contains("an exception left this body"));
}

TEST_CASE("the right forms give the right values", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, const Numbers& x) {
    auto count = k.variable(0);
    k.parallel_for(x, [&](const Index& i) {
      k.if_(x[i] == 7, [&] { k.continue_(); });
      auto sign = k.variable(1);
      k.if_(x[i] < 0, [&] { sign = -1; });
      x[i] *= 2 * sign;
      count += 1;
    });
    return count;
  });
  Ints values = {-1, 2, 7, -4};
  CHECK(run(values) == 3);
  CHECK(values == Ints{2, 4, 7, 8});
}

TEST_CASE("C++ may compute freely within a body and between bodies", "[dsl]") {
  bool is_verbose = false;
  int stages = 0;
  const auto run = compiled([&](ti::Builder& k, const Numbers& x) {
    ti::RecursiveFunction<int(int)> triangle(k, "triangle");
    for (int scale = 1; scale <= 2; ++scale, ++stages) {
      k.parallel_for(x, [&](const Index& i) {
        triangle.define([&](const Index& n) {
          return k.if_(n < 1, [] { return 0; }, [&] { return n + triangle(n - 1); });
        });
        std::vector<Index> terms;
        int weight = 0;
        while (weight < 2) terms.push_back(++weight * scale * triangle(i));
        for (const Index& term : terms) k.if_(term > 0, [&] { x[i] += term; });
        k.if_(i == 0, [&] {
          if (!is_verbose) return;
          k.print("first");
        });
      });
    }
  });
  Ints values(4);
  run(values);
  CHECK(values == Ints{0, 9, 27, 54});
  CHECK(stages == 2);
}

TEST_CASE("a body may declare a parameter", "[dsl]") {
  const ti::DynamicKernel kernel("late", [](ti::Builder& k) {
    auto total = k.variable(0);
    k.serial_for(3, [&](const Index&) { total += Index(k.parameter("step", ti::DType::i32)); });
    return total;
  });
  CHECK(ti::Jit(tested_arch()).compile(kernel)({5})[0].as<int>() == 15);
}

TEST_CASE("another thread may change the neighbour of a captured number", "[dsl]") {
  struct alignas(8) {
    int factor = 3;
    std::atomic<int> progress = 0;
  } shared;
  const int& factor = shared.factor;
  const auto advance = [progress = &shared.progress] { ++*progress; };
  const auto run = compiled([&](ti::Builder& k, const Numbers& x) {
    k.parallel_for(x, [&](const Index& i) {
      std::thread(advance).join();
      x[i] = factor;
    });
  });
  Ints values(2);
  run(values);
  CHECK(values == Ints{3, 3});
}

TEST_CASE("old stack addresses in a closure do not count as captured variables", "[dsl]") {
  // Padding, an empty std::optional or a short std::string may hold any of these.
  std::array<std::uintptr_t, 256> stale{};
  auto address = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  bool is_accepted = true;
  for (int round = 0; round < 16; ++round) {
    for (std::uintptr_t& word : stale) word = address -= sizeof(word);
    is_accepted &= "accepted" == refusal_of([stale](ti::Builder& k, const Numbers& x) {
                     k.serial_for(x, [&](const Index& i) {
                       k.serial_for(stale.size(), [&](const auto&) { x[i] += 1; });
                     });
                   });
  }
  CHECK(is_accepted);
}

TEST_CASE("a body may swap and assign the kernel's variables, wherever they are kept", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, const Numbers& x) {
    std::array pair = {k.variable(x[0]), k.variable(x[1])};
    std::optional steps = k.variable(0);
    k.while_([&] { return pair[1] != 0; },
             [&] {
               pair[0] %= pair[1];
               std::swap(pair[0], pair[1]);
               *steps += 1;
             });
    return 100 * pair[0] + *steps;
  });
  Ints values = {48, 18};
  CHECK(run(values) == 603);
}

TEST_CASE("a kernel may opt out of the checks of its bodies", "[dsl]") {
  const auto run = compiled(
      [](ti::Builder& k, const Numbers& x) {
        int next = 0;
        k.parallel_for(x, [&](const Index& i) {
          k.if_(i == 0, [] {});
          for (int term = 0; term < 3; ++term) x[i] += ++next;
        });
      },
      {.check_bodies = false});
  Ints values(2);
  run(values);
  CHECK(values == Ints{6, 6});
}

}  // namespace
