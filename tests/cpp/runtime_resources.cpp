#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <span>

#include "taichi_lite/runtime/cpu/allocator.h"
#include "taichi_lite/runtime/cpu/core_count.h"
#include "taichi_lite/runtime/cpu/spare_memory.h"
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

TEST_CASE("the tightest version 2 limit on memory counts, and cached files are spare") {
  const FakeRoot root;
  const MemoryLimits machine = memory_limits(root.path);
  CHECK(machine.spare == machine.total);
  root.write("proc/self/cgroup", "0::/outer/inner");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "max");
  CHECK(memory_limits(root.path).total == machine.total);
  root.write("sys/fs/cgroup/outer/memory.max", "9000000");
  root.write("sys/fs/cgroup/outer/memory.current", "5000000");
  root.write("sys/fs/cgroup/outer/memory.stat", "anon 4000000\nfile_mapped 7\nfile 1000000");
  CHECK(memory_limits(root.path).total == 9'000'000);
  CHECK(memory_limits(root.path).spare == 5'000'000);
  root.write("sys/fs/cgroup/outer/inner/memory.max", "2000000");
  CHECK(memory_limits(root.path).total == 2'000'000);
  CHECK(memory_limits(root.path).spare == 2'000'000);
}

TEST_CASE("a parent group that is nearly full bounds the spare memory of a smaller one") {
  const FakeRoot root;
  root.write("proc/self/cgroup", "0::/outer/inner");
  root.write("sys/fs/cgroup/outer/memory.max", "9000000");
  root.write("sys/fs/cgroup/outer/memory.current", "8500000");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "2000000");
  CHECK(memory_limits(root.path).spare == 500'000);
}

TEST_CASE("a version 1 limit on memory counts unless it exceeds the machine's") {
  const FakeRoot root;
  const MemoryLimits machine = memory_limits(root.path);
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n0::/");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  CHECK(memory_limits(root.path).total == machine.total);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000000");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000000");
  root.write("sys/fs/cgroup/memory/memory.stat", "cache 1\ntotal_cache 500000");
  CHECK(memory_limits(root.path).total == 8'000'000);
  CHECK(memory_limits(root.path).spare == 2'500'000);
}

TEST_CASE("spare memory is what the kernel says is available") {
  const FakeRoot root;
  root.write("proc/meminfo", "MemFree: 5 kB\nMemAvailable:    1000 kB");
  const MemoryLimits limits = memory_limits(root.path);
  CHECK(limits.spare >= 1'024'000);  // free swap adds to it
  CHECK(limits.spare < limits.total);
}

}  // namespace taichi_lite::cpu
