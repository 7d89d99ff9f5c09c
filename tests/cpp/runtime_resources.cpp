#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <span>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/core_count.h"
#include "taichi_lite/runtime/error.h"
#include "testing.h"

namespace taichi_lite::cpu {
namespace {

namespace fs = std::filesystem;

class FakeRoot {
 public:
  FakeRoot() = default;
  FakeRoot(const FakeRoot&) = delete;
  FakeRoot& operator=(const FakeRoot&) = delete;
  ~FakeRoot() { fs::remove_all(path); }

  void write(const fs::path& file, const std::string& text) const {
    fs::create_directories((path / file).parent_path());
    std::ofstream(path / file) << text << '\n';
  }

  const fs::path path = fs::temp_directory_path() / concatenate("taichi_lite_cgroup_", getpid());
};

}  // namespace

TEST_CASE("blocks are zeroed, aligned and padded") {
  Allocator allocator;
  const std::int64_t bytes = GENERATE(0, 1, 1000, 65536, 3'000'001);
  for (int round = 0; round < 2; ++round) {
    const auto block = allocator.allocate(bytes);
    CHECK(block->bytes() == bytes);
    CHECK(reinterpret_cast<std::uintptr_t>(block->address()) % 64 == 0);
    const std::span padded(block->address() - Allocator::padding,
                           static_cast<std::size_t>(bytes + (2 * Allocator::padding)));
    CHECK(std::ranges::count(padded, std::byte{0}) == std::ssize(padded));
    std::ranges::fill(padded, std::byte{1});
  }
}

TEST_CASE("large blocks start at different places in a page") {
  Allocator allocator;
  std::set<std::uintptr_t> starts;
  for (int block = 0; block < 16; ++block) {
    starts.insert(reinterpret_cast<std::uintptr_t>(allocator.allocate(1 << 22)->address()) % 4096);
  }
  CHECK(starts.size() == 16);
}

TEST_CASE("sizes that cannot fit are refused") {
  Allocator allocator;
  CHECK_THROWS_WITH(allocator.allocate(std::int64_t{1} << 50), contains("cannot allocate"));
  CHECK_THROWS_AS(allocator.allocate(std::numeric_limits<std::int64_t>::max()), Error);
  CHECK_THROWS_AS(allocator.allocate(-1), Error);
}

TEST_CASE("the tightest version 2 quota on the way to the group counts") {
  const FakeRoot root;
  CHECK_FALSE(quota_cores(root.path));
  root.write("proc/self/cgroup", "0::/outer/inner");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000");
  CHECK_FALSE(quota_cores(root.path));
  root.write("sys/fs/cgroup/outer/cpu.max", "250000 100000");
  CHECK(quota_cores(root.path) == 3);
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "5000 100000");
  CHECK(usable_cores(root.path) == 1);
}

TEST_CASE("a version 1 quota is found where a container mounts its own group") {
  const FakeRoot root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  CHECK_FALSE(quota_cores(root.path));
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000");
  CHECK(quota_cores(root.path) == 4);
}

}  // namespace taichi_lite::cpu
