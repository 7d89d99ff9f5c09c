#include "taichi_lite/dsl/host_elements.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/quant/packed_view.h"
#include "taichi_lite/runtime/sparse/field_access.h"

namespace taichi_lite::dsl::detail {
namespace {

using Indices = std::span<const std::int64_t>;

// Reading over a gap of this many bytes costs less than another call of the driver.
constexpr std::int64_t widest_gap = 1024;

enum class Direction : std::uint8_t { read, write };

// Dense scalars, sorted into runs of the device's memory. The runs lie one after another in a
// buffer on the host, and if there are several, in a second one on the device.
class DenseScalars {
 public:
  void add(const FieldView& view, Indices indices, int component, Bits& value) {
    device_ = view.device.get();
    scalars_.push_back({view.address(indices, component), byte_size(view.dtype), &value,
                        view.components[static_cast<std::size_t>(component)].memory.get()});
  }

  void move(Direction direction) {
    if (scalars_.empty()) return;
    const bool writes = direction == Direction::write;
    find_runs(writes ? 0 : widest_gap);
    std::vector<std::byte> buffer(static_cast<std::size_t>(runs_.back().end()));
    if (!writes) download(buffer);
    for (const Scalar& scalar : scalars_) {
      std::byte* const slot = buffer.data() + scalar.position;
      const auto bytes = static_cast<std::size_t>(scalar.bytes);
      writes ? std::memcpy(slot, scalar.value, bytes) : std::memcpy(scalar.value, slot, bytes);
    }
    if (writes) upload(buffer);
  }

 private:
  struct Scalar {
    std::byte* address;
    std::int64_t bytes;
    Bits* value;
    const Allocation* memory;
    std::int64_t position = 0;  // in the buffer
  };
  struct Run {
    [[nodiscard]] std::int64_t end() const { return position + bytes; }

    std::byte* address;
    std::int64_t position;
    std::int64_t bytes = 0;
  };

  void find_runs(std::int64_t gap) {
    std::ranges::sort(scalars_, {}, &Scalar::address);
    const Allocation* memory = nullptr;
    for (Scalar& scalar : scalars_) {
      if (scalar.memory != memory ||
          scalar.address - runs_.back().address > runs_.back().bytes + gap) {
        runs_.push_back({scalar.address, runs_.empty() ? 0 : runs_.back().end()});
        memory = scalar.memory;
      }
      Run& run = runs_.back();
      scalar.position = run.position + (scalar.address - run.address);
      run.bytes = scalar.address - run.address + scalar.bytes;
    }
  }

  // Null if each run is to be copied by itself. A full GPU must still let its fields be read.
  [[nodiscard]] std::shared_ptr<Allocation> gathering_place() const {
    if (runs_.size() == 1 || device_->arch() == Arch::x64) return nullptr;
    try {
      return device_->allocate_uncleared(runs_.back().end());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      return nullptr;
    }
  }

  void download(std::span<std::byte> buffer) const {
    const std::shared_ptr<Allocation> place = gathering_place();
    for (const auto& [address, position, bytes] : runs_) {
      if (place) {
        device_->copy_within(place->address() + position, address, bytes);
      } else {
        device_->copy_to_host(buffer.data() + position, address, bytes);
      }
    }
    if (place) device_->copy_to_host(buffer.data(), place->address(), std::ssize(buffer));
  }

  void upload(std::span<const std::byte> buffer) const {
    const std::shared_ptr<Allocation> place = gathering_place();
    if (place) device_->copy_from_host(place->address(), buffer.data(), std::ssize(buffer));
    for (const auto& [address, position, bytes] : runs_) {
      if (place) {
        device_->copy_within(address, place->address() + position, bytes);
      } else {
        device_->copy_from_host(address, buffer.data() + position, bytes);
      }
    }
  }

  Device* device_ = nullptr;
  std::vector<Scalar> scalars_;
  std::vector<Run> runs_;
};

// Scalars of fields that are not quantised. Those of a sparse tree share the pages that are copied.
class Batch {
 public:
  // The value outlives the batch.
  void add(const FieldView& view, Indices indices, int component, Bits& value) {
    if (!view.is_sparse()) return dense_.add(view, indices, component, value);
    sparse::Tree* const tree = view.sparse[static_cast<std::size_t>(component)].tree.get();
    sparse_[tree].push_back({view.sparse_access(component), view.from_origin(indices), &value});
  }

  void move(Direction direction) {
    dense_.move(direction);
    for (const auto& entry : sparse_) {
      sparse::with_columns(*entry.first, [&](sparse::HostColumns& columns) {
        for (const auto& [access, indices, value] : entry.second) {
          if (direction == Direction::write) {
            access.write(columns, indices, *value);
          } else {
            *value = access.read(columns, indices);
          }
        }
      });
    }
  }

 private:
  struct SparseScalar {
    sparse::ComponentAccess access;
    std::vector<std::int64_t> indices;
    Bits* value;
  };

  DenseScalars dense_;
  std::map<sparse::Tree*, std::vector<SparseScalar>> sparse_;
};

void check(Indices indices, std::span<const ElementScalar> scalars) {
  for (const ElementScalar& scalar : scalars) scalar.view->check_indices(indices, scalar.component);
}

}  // namespace

void read_scalars_at(Indices indices, std::span<ElementScalar> scalars) {
  check(indices, scalars);
  Batch batch;
  for (auto& [view, component, value] : scalars) {
    value = 0;
    if (view->packed) {
      const quant::WordPlace place = quant::word_place(*view, indices, component);
      batch.add(*place.words, place.indices, 0, value);
    } else {
      batch.add(*view, indices, component, value);
    }
  }
  batch.move(Direction::read);
  for (auto& [view, component, value] : scalars) {
    if (view->packed) value = quant::word_place(*view, indices, component).decoded(value);
  }
}

void write_scalars_at(Indices indices, std::span<ElementScalar> scalars) {
  check(indices, scalars);
  Batch batch;
  for (std::size_t next = 0; next < scalars.size();) {
    auto& [view, first, value] = scalars[next++];
    if (!view->packed) {
      batch.add(*view, indices, first, value);
      continue;
    }
    // Consecutive components go together, so that a shared exponent is chosen once.
    std::vector<Bits> numbers{value};
    while (next < scalars.size() && scalars[next].view == view &&
           scalars[next].component == first + std::ssize(numbers)) {
      numbers.push_back(scalars[next++].value);
    }
    quant::write(*view, indices, first, numbers);
  }
  batch.move(Direction::write);
}

}  // namespace taichi_lite::dsl::detail
