#include <array>
#include <cstddef>
#include <functional>
#include <memory_resource>
#include <vector>

#include "taichi_lite/runtime/argument_binder.h"
#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "testing.h"

namespace taichi_lite {
namespace {

using Sizes = std::vector<std::int64_t>;
using Slots = std::vector<Slot>;
using Kind = Parameter::Kind;

Slot address_of(const void* pointer) { return reinterpret_cast<Slot>(pointer); }

Signature signature_of(std::vector<Parameter> parameters) {
  Signature signature{.parameters = std::move(parameters)};
  for (Parameter& parameter : signature.parameters) {
    parameter.slot = signature.argument_slots;
    signature.argument_slots += parameter.slot_count();
  }
  return signature;
}

// A row of three-component vectors that the kernel writes.
Parameter vectors() {
  return {.kind = Kind::array,
          .dtype = DType::i32,
          .shape = Shape::vector(3),
          .rank = 1,
          .written = true};
}

Slots packed(const ArrayArgument& array, int rank) {
  Slots slots;
  pack(array, rank, [&](Slot slot) { slots.push_back(slot); });
  return slots;
}

class HostKernel final : public Executable {
 public:
  explicit HostKernel(std::function<void(std::span<const Slot>)> body) : body_(std::move(body)) {}
  void launch(std::span<const Slot> arguments, std::span<Slot> /*results*/) override {
    body_(arguments);
  }

 private:
  std::function<void(std::span<const Slot>)> body_;
};

}  // namespace

TEST_CASE("each kind of argument lands in its parameter's slots, with no allocation") {
  const Signature signature = signature_of(
      {{.dtype = DType::i32, .shape = Shape::vector(2)}, {.kind = Kind::memory}, vectors()});
  const BoundMemory fields = {{1, cpu::CpuDevice::create()->allocate(8)}};
  std::array<std::int32_t, 12> data{};
  alignas(Slot) std::array<std::byte, 256> buffer{};
  std::pmr::monotonic_buffer_resource stack(buffer.data(), buffer.size(),
                                            std::pmr::null_memory_resource());

  ArgumentBinder binder(signature, nullptr, &stack);
  binder.bind_array(2, {data.data(), DType::i32, Sizes{4, 3}, Sizes{3, 1}});
  binder.bind_memory(fields);
  REQUIRE(binder.value_slots(0).size() == 2);
  binder.value_slots(0)[1] = 7;
  binder.stage();
  CHECK(binder.variant() == Variant{});

  Slots seen;
  HostKernel kernel([&](std::span<const Slot> slots) { seen.assign(slots.begin(), slots.end()); });
  binder.launch(kernel, {});
  CHECK(seen ==
        Slots{0, 7, address_of(fields[0].second->address()), address_of(data.data()), 4, 3, 1});
}

TEST_CASE("strides are packed in scalars, and as 0 on an axis that is never stepped along") {
  std::array<double, 8> data{};
  const Sizes extents = {2, 1, 4};
  const Sizes bytes = {-32, 3, 8};
  const ArrayArgument array{&data[4], DType::f64, extents, bytes, true};
  CHECK(array.is_aligned());
  CHECK(packed(array, 2) == Slots{address_of(&data[4]), 2, 1, static_cast<Slot>(-4), 0, 1});
  CHECK_FALSE(ArrayArgument{data.data(), DType::f64, Sizes{2}, Sizes{12}, true}.is_aligned());
}

TEST_CASE("an empty array gets readable memory in place of its address") {
  const Sizes extents = {0, 3};
  const Sizes strides = {3, 1};
  const ArrayArgument array{
      .dtype = DType::i32, .extents = extents, .strides = strides, .on_host = false};
  CHECK(faults_of(array, vectors()) == ArrayFaults{});
  CHECK(packed(array, 1) == Slots{empty_array_address(), 0, 0, 0});
  CHECK(array.has_host_address());
}

TEST_CASE("an ndarray is packed as the C array that it is") {
  const auto ndarray =
      FieldView::allocate(cpu::CpuDevice::create(), DType::f32, Shape::matrix(2, 3), {4, 5});
  Slots slots;
  pack(ndarray, [&](Slot slot) { slots.push_back(slot); });
  CHECK(slots == Slots{address_of(ndarray.components[0].memory->address()), 4, 5, 30, 6, 3, 1});
}

TEST_CASE("only an indexed axis of 2^31 or more is wide") {
  const Slot wide = Slot{1} << 31;
  CHECK(has_wide_extent(Slots{0, 2, wide, 0, 0}, 2));
  CHECK_FALSE(has_wide_extent(Slots{wide, 2, wide - 1, wide, wide}, 2));
}

TEST_CASE("each fault of an array is found apart from the others") {
  std::array<std::int32_t, 12> data{};
  const Sizes extents = {4, 3};
  const Sizes strides = {3, 1};
  const auto faults = [&](const void* address, DType dtype, const Sizes& shape) {
    return faults_of({address, dtype, shape, std::span(strides).first(shape.size())}, vectors());
  };
  CHECK(faults(data.data(), DType::i32, extents) == ArrayFaults{});
  CHECK(faults(data.data(), DType::f32, extents) == ArrayFaults{.dtype = true});
  CHECK(faults(data.data(), DType::i32, {12}) == ArrayFaults{.rank = true});
  CHECK(faults(data.data(), DType::i32, {3, 4}) == ArrayFaults{.element = true});
  CHECK(faults(data.data(), DType::i32, {-4, 3}) == ArrayFaults{.negative_extent = true});
  CHECK(faults(nullptr, DType::i32, extents) == ArrayFaults{.null = true});
  CHECK(faults(reinterpret_cast<std::byte*>(data.data()) + 2, DType::i32, extents) ==
        ArrayFaults{.misaligned = true});

  const ArrayArgument constant{data.data(), DType::i32, extents, strides, false, true};
  Parameter parameter = vectors();
  CHECK(faults_of(constant, parameter) == ArrayFaults{.read_only = true});
  parameter.written = false;
  CHECK(faults_of(constant, parameter) == ArrayFaults{});
}

TEST_CASE("a packed argument is refused only if it is read-only and written") {
  Signature signature = signature_of({vectors(), vectors()});
  signature.parameters[1].written = false;
  const Slots slots = {64, 4, 3, 1};
  ArgumentBinder binder(signature, nullptr);
  CHECK_FALSE(binder.bind_packed(0, {.slots = slots, .read_only = true}));
  CHECK(binder.bind_packed(1, {.slots = slots, .read_only = true}));
  CHECK(Slots(binder.slots().begin(), binder.slots().end()) == Slots{0, 0, 0, 0, 64, 4, 3, 1});
}

TEST_CASE("with a stager, the host's arrays are copied and the device's are passed as they are") {
  const Parameter row{.kind = Kind::array, .dtype = DType::i32, .rank = 1, .written = true};
  const Signature signature = signature_of({row, row});
  std::array<std::int32_t, 4> host = {1, 2, 3, 4};
  std::array<std::int32_t, 2> device = {10, 20};
  Stager stager(cpu::CpuDevice::create());

  ArgumentBinder binder(signature, &stager);
  binder.bind_array(0, {host.data(), DType::i32, Sizes{2}, Sizes{2}});
  binder.bind_array(1, {device.data(), DType::i32, Sizes{2}, Sizes{1}, false, false, false});
  CHECK(binder.variant().strided);
  HostKernel kernel([&](std::span<const Slot> slots) {
    CHECK(slots[0] != address_of(host.data()));
    CHECK(slots[3] == address_of(device.data()));
    for (int k = 0; k < 2; ++k) reinterpret_cast<std::int32_t*>(slots[0])[k] += device.at(k);
  });
  CHECK_THROWS_AS(binder.launch(kernel, {}), InternalError);
  binder.stage();
  CHECK_FALSE(binder.variant().strided);
  binder.launch(kernel, {});
  CHECK(host == std::array<std::int32_t, 4>{11, 2, 23, 4});
}

}  // namespace taichi_lite
