#include <cstdint>
#include <vector>

#include "dsl_testing.h"

TEST_CASE("a function calls itself in a parallel loop", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<std::int64_t> out) {
    ti::RecursiveFunction<std::int64_t(int)> fibonacci(k, "fibonacci");
    fibonacci.define([&](ti::Value<int> n) {
      return k.if_(n < 2, [&] { return n; }, [&] { return fibonacci(n - 1) + fibonacci(n - 2); });
    });
    k.parallel_for(out, [&](ti::Value<int> i) { out[i] = fibonacci(i); });
  });
  std::vector<std::int64_t> out(10);
  run(out);
  CHECK(out == std::vector<std::int64_t>{0, 1, 1, 2, 3, 5, 8, 13, 21, 34});
}

TEST_CASE("functions call each other, and use the kernel's variables and buffers", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Buffer<int> keys) {
    auto splits = k.variable(0);
    ti::RecursiveFunction<void(int, int)> sort(k, "sort");
    ti::RecursiveFunction<void(ti::Vector<int, 2>)> split(k, "split");
    sort.define([&](ti::Value<int> low, ti::Value<int> high) {
      k.if_(low < high, [&] { split(ti::make_vector(low, high)); });
    });
    split.define([&](ti::Value<ti::Vector<int, 2>> ends) {
      const auto pivot = keys[ends[1]];
      auto next = k.variable(ends[0]);
      k.serial_for(ti::range(ends[0], ends[1] + 1), [&](ti::Value<int> j) {
        const auto key = keys[j];
        k.if_(key > pivot, [&] { k.continue_(); });
        keys[j] = keys[next];
        keys[next] = key;
        next = next + 1;
      });
      sort(ends[0], next - 2);
      sort(next, ends[1]);
      splits = splits + 1;
    });
    sort(0, keys.size() - 1);
    return splits;
  });
  std::vector keys = {2, 1, 3, 6, 7, 5, 4};
  CHECK(run(keys) >= 3);
  CHECK(keys == std::vector{1, 2, 3, 4, 5, 6, 7});
}

TEST_CASE("a recursion with no end throws", "[dsl]") {
  const auto run = compiled([](ti::Builder& k, ti::Value<int> start) {
    ti::RecursiveFunction<int(int)> endless(k, "endless");
    endless.define([&](ti::Value<int> n) { return n * endless(n + 1); });
    return endless(start);
  });
  CHECK_THROWS_AS(run(1), ti::Error);
}

TEST_CASE("a function needs a body, and cannot use the values of one that calls it", "[dsl]") {
  CHECK_THROWS_AS(compiled([](ti::Builder& k) { ti::RecursiveFunction<void()>(k, "missing")(); }),
                  ti::Error);
  const auto captures = [](ti::Builder& k) {
    ti::RecursiveFunction<int(int)> outer(k, "outer");
    outer.define([&](ti::Value<int> n) {
      ti::RecursiveFunction<int()> inner(k, "inner");
      inner.define([&] { return outer(n + 1); });
      return inner();
    });
    return outer(0);
  };
  CHECK_THROWS_AS(compiled(captures), ti::Error);
}
