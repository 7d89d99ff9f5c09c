// Which of a module's instruction sets each processor and GPU gets.
#include <string>
#include <vector>

#include "taichi_lite/runtime/module/targets.h"
#include "testing.h"

using namespace taichi_lite::aot;

TEST_CASE("a processor gets the highest level that it and the limit allow") {
  const std::vector<std::string> targets = {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v9"};
  CHECK(choose_cpu_target(targets, "native", 1) == "x86-64");
  CHECK(choose_cpu_target(targets, "native", 2) == "x86-64");
  CHECK(choose_cpu_target(targets, "native", 3) == "x86-64-v3");
  CHECK(choose_cpu_target(targets, "native", 4) == "x86-64-v4");
  CHECK(choose_cpu_target(targets, "x86-64-v3", 4) == "x86-64-v3");
  CHECK(choose_cpu_target(targets, "x86-64-v4", 2) == "x86-64");
  CHECK_THROWS_WITH(choose_cpu_target(targets, "avx", 4), contains("unknown CPU target 'avx'"));
  CHECK_THROWS_WITH(choose_cpu_target(std::span(targets).subspan(1), "native", 2),
                    contains("does not support this CPU (x86-64-v2)"));
}

TEST_CASE("a GPU gets the newest generation that is not newer than itself") {
  const std::vector<std::string> targets = {"sm_75", "sm_80", "sm_90", "sm_90a"};
  CHECK(choose_gpu_target(targets, 75) == "sm_75");
  CHECK(choose_gpu_target(targets, 89) == "sm_80");
  CHECK(choose_gpu_target(targets, 120) == "sm_90");
  CHECK_THROWS_WITH(choose_gpu_target(targets, 70), contains("does not support this GPU (sm_70)"));
}
