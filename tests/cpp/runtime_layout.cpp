#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/field_view.h"
#include "taichi_lite/runtime/layout.h"
#include "testing.h"

namespace taichi_lite {
namespace {

using Axes = std::vector<Layout::Axis>;
using Indices = std::vector<std::int64_t>;

// A device whose memory the host reaches only by copying, as a GPU's is.
class StagingDevice final : public Device {
 public:
  [[nodiscard]] Arch arch() const override { return Arch::cuda; }
  std::shared_ptr<Allocation> allocate(std::int64_t bytes) override {
    return host_->allocate(bytes);
  }
  void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) override {
    host_->copy_to_host(host, device, bytes);
  }
  void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) override {
    host_->copy_from_host(device, host, bytes);
  }
  void synchronize() override {}

 private:
  std::shared_ptr<Device> host_ = cpu::CpuDevice::create();
};

}  // namespace

TEST_CASE("leaves in one cell are aligned as the members of a C struct") {
  Layout layout;
  const auto grid = layout.add_dense(Layout::root, Axes{{0, 5}});
  const auto byte = layout.add_leaf(grid, DType::u8);
  const auto real = layout.add_leaf(grid, DType::f64);
  const auto half = layout.add_leaf(grid, DType::f16);
  CHECK(layout.bytes() == 5 * 24);
  CHECK(layout.placement(byte) == Placement{0, {{0, 1, 5, 24}}});
  CHECK(layout.placement(real).offset == 8);
  CHECK(layout.placement(half).offset == 16);
}

TEST_CASE("nested nodes split an axis, and indices follow the axes' numbers") {
  Layout layout;
  const auto blocks = layout.add_dense(Layout::root, Axes{{3, 2}});
  const auto leaf = layout.add_leaf(layout.add_dense(blocks, Axes{{1, 5}, {3, 4}}), DType::f32);
  CHECK(layout.extents(leaf) == Indices{5, 8});
  CHECK(layout.placement(leaf) == Placement{0, {{1, 4, 2, 80}, {0, 1, 5, 16}, {1, 1, 4, 4}}});
}

TEST_CASE("bad axes and sizes that overflow are refused") {
  Layout layout;
  CHECK_THROWS_AS(layout.add_dense(Layout::root, Axes{{0, -1}}), Error);
  CHECK_THROWS_AS(layout.add_dense(Layout::root, Axes{{0, 1}, {0, 1}}), Error);
  CHECK_THROWS_AS(layout.add_dense(Layout::root, Axes{{Layout::max_axes, 1}}), Error);
  const std::int64_t huge = std::int64_t{1} << 31;
  layout.add_leaf(layout.add_dense(Layout::root, Axes{{0, huge}, {1, huge}}), DType::f32);
  CHECK_THROWS_WITH(layout.bytes(), contains("overflows"));
}

TEST_CASE("bulk copies follow a blocked layout and leave its other fields alone") {
  std::shared_ptr<Device> device = cpu::CpuDevice::create({.max_threads = 3});
  if (GENERATE(false, true)) device = std::make_shared<StagingDevice>();
  Layout layout;
  const auto blocks = layout.add_dense(Layout::root, Axes{{1, 30}, {0, 50}});
  const auto cells = layout.add_dense(blocks, Axes{{0, 4}, {1, 7}});
  const std::array leaves = {layout.add_leaf(cells, DType::i32), layout.add_leaf(cells, DType::i32),
                             layout.add_leaf(cells, DType::i32)};
  const auto memory = device->allocate(layout.bytes());
  const auto component = [&](std::size_t leaf) {
    return FieldView::Component{memory, layout.placement(leaves.at(leaf))};
  };
  const Indices extents = {200, 210};
  const FieldView pairs{device,  DType::i32, Shape::vector(2),
                        extents, {-3, 10},   {component(0), component(2)}};
  const FieldView between{device, DType::i32, {}, extents, {0, 0}, {component(1)}};

  between.fill(std::array<Bits, 1>{9});
  std::vector<std::int32_t> values(std::size_t{200} * 210 * 2);
  std::iota(values.begin(), values.end(), 0);
  pairs.copy_from_host(values.data());
  CHECK(pairs.read(Indices{100 - 3, 57 + 10}, 1) == (((100 * 210) + 57) * 2) + 1);
  CHECK_THROWS_WITH(pairs.read(Indices{0, 9}, 0), contains("out of range"));

  const auto contiguous = FieldView::allocate(device, DType::i32, Shape::vector(2), extents);
  contiguous.copy_from(pairs);
  CHECK(std::memcmp(contiguous.components[0].memory->address(), values.data(),
                    values.size() * sizeof(std::int32_t)) == 0);
  std::vector<std::int32_t> others(values.size() / 2);
  between.copy_to_host(others.data());
  CHECK((others == std::vector<std::int32_t>(others.size(), 9)));
}

}  // namespace taichi_lite
