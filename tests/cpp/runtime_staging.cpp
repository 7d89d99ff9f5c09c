#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "taichi_lite/runtime/cpu/cpu_device.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/staging.h"
#include "testing.h"

using namespace taichi_lite;

namespace {

class CountingDevice final : public Device {
 public:
  [[nodiscard]] Arch arch() const override { return Arch::cuda; }
  std::shared_ptr<Allocation> allocate(std::int64_t bytes) override {
    return host_->allocate(bytes);
  }
  void copy_to_host(void* host, const std::byte* device, std::int64_t bytes) override {
    downloaded += bytes;
    host_->copy_to_host(host, device, bytes);
  }
  void copy_from_host(std::byte* device, const void* host, std::int64_t bytes) override {
    uploaded += bytes;
    host_->copy_from_host(device, host, bytes);
  }
  void synchronize() override {}

  std::int64_t uploaded = 0;
  std::int64_t downloaded = 0;

 private:
  std::shared_ptr<Device> host_ = cpu::CpuDevice::create();
};

// A one-dimensional array of i32.
struct View {
  int* first;
  std::int64_t extent;
  std::int64_t stride;
  bool written = false;
  std::vector<BoxExtent> overwritten = {};

  int& operator[](std::int64_t index) const { return first[index * stride]; }
};

using Body = std::function<void(const std::vector<View>&)>;

class HostKernel final : public Executable {
 public:
  explicit HostKernel(Body body) : body_(std::move(body)) {}

  void launch(std::span<const Slot> arguments, std::span<Slot> /*results*/) override {
    std::vector<View> views;
    for (; !arguments.empty(); arguments = arguments.subspan(3)) {
      views.push_back({reinterpret_cast<int*>(arguments[0]),
                       static_cast<std::int64_t>(arguments[1]),
                       static_cast<std::int64_t>(arguments[2])});
    }
    body_(views);
  }

 private:
  Body body_;
};

struct Staged {
  Staged() { std::iota(host.begin(), host.end(), 0); }

  void run(const std::vector<View>& views, const Body& body) {
    Signature signature;
    std::vector<Slot> arguments;
    std::vector<int> numbers;
    for (const View& view : views) {
      numbers.push_back(static_cast<int>(numbers.size()));
      signature.parameters.push_back({.kind = Parameter::Kind::array,
                                      .dtype = DType::i32,
                                      .rank = 1,
                                      .slot = static_cast<int>(arguments.size()),
                                      .written = view.written,
                                      .overwritten = view.overwritten});
      arguments.insert(arguments.end(),
                       {reinterpret_cast<Slot>(view.first), static_cast<Slot>(view.extent),
                        static_cast<Slot>(view.stride)});
    }
    HostKernel kernel(body);
    StagedLaunch(stager, signature, arguments, numbers).run(kernel, {});
  }

  std::shared_ptr<CountingDevice> device = std::make_shared<CountingDevice>();
  Stager stager{device};
  std::array<int, 100> host{};
};

}  // namespace

TEST_CASE_METHOD(Staged, "only a written array is copied back") {
  run({{host.data(), 10, 1}, {&host[50], 5, 1, true}},
      [](const auto& views) { views[1][4] = views[0][9]; });
  CHECK(host[54] == 9);
  CHECK(device->uploaded == 15 * 4);
  CHECK(device->downloaded == 5 * 4);
}

TEST_CASE_METHOD(Staged, "an array is not uploaded if the box that is overwritten is all of it") {
  const auto uploaded = [&](const std::vector<BoxExtent>& box) {
    device->uploaded = 0;
    run({{host.data(), 10, 1, true, box}}, [](const auto& /*views*/) {});
    return device->uploaded;
  };
  CHECK(uploaded({{.constant = 10}, {.constant = 1}}) == 0);
  CHECK(uploaded({{.slot = 1}, {.constant = 1}}) == 0);
  CHECK(uploaded({{.constant = 9}, {.constant = 1}}) == 10 * 4);
  CHECK(uploaded({{.slot = 1000}, {.constant = 1}}) == 10 * 4);
  CHECK(uploaded({{.constant = 10}}) == 10 * 4);
}

TEST_CASE_METHOD(Staged, "an array that was not uploaded keeps its values if the kernel stops") {
  const auto stop = [](const auto& /*views*/) { throw Error(ErrorKind::assertion, "stopped"); };
  CHECK_THROWS(run({{host.data(), 10, 1, true, {{.slot = 1}, {.constant = 1}}}}, stop));
  CHECK(host[9] == 9);
}

TEST_CASE_METHOD(Staged, "a lone strided array travels without its gaps") {
  run({{&host[90], 4, -30, true}}, [](const auto& views) { views[0][1] = -views[0][2]; });
  CHECK(host[60] == -30);
  CHECK(device->uploaded == 4 * 4);
  CHECK(device->downloaded == 4 * 4);
}

TEST_CASE_METHOD(Staged, "what the host writes into the gaps during a launch survives") {
  run({{host.data(), 10, 4, true}, {&host[37], 10, -4, true}}, [&](const auto& views) {
    host[2] = -2;
    views[0][1] = -4;
    views[1][8] = -5;
  });
  CHECK(std::vector(host.begin(), host.begin() + 7) == std::vector{0, 1, -2, 3, -4, -5, 6});
}

TEST_CASE_METHOD(Staged, "arrays that overlap through a third still alias") {
  run({{&host[20], 10, 1}, {host.data(), 10, 1, true}, {&host[5], 20, 1, true}},
      [&](const auto& views) {
        CHECK(views[1].first != host.data());
        CHECK(&views[1][5] == &views[2][0]);
        CHECK(&views[2][15] == &views[0][0]);
      });
  CHECK(device->uploaded == 30 * 4);
}

TEST_CASE_METHOD(Staged, "a broadcast array is copied once, however long it is") {
  run({{&host[3], std::int64_t{1} << 40, 0, true}},
      [](const auto& views) { views[0][1 << 30] += 10; });
  CHECK(host[3] == 13);
  CHECK(device->uploaded == 4);
}

TEST_CASE_METHOD(Staged, "writes are kept after a failed check but not after a fault") {
  const ErrorKind kind = GENERATE(ErrorKind::assertion, ErrorKind::device);
  const auto body = [&](const auto& views) {
    views[0][0] = 7;
    throw Error(kind, "stop");
  };
  CHECK_THROWS_WITH(run({{host.data(), 1, 1, true}}, body), "stop");
  CHECK(host[0] == (kind == ErrorKind::assertion ? 7 : 0));
}
