// Addresses on the GPU for a column of a sparse tree, and the memory that is mapped to them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "taichi_lite/runtime/cuda/context.h"
#include "taichi_lite/runtime/device.h"

namespace taichi_lite::cuda {

// One thread uses it at a time. The context has a `page_bytes()` other than 0.
class MappedReservation final : public Reservation {
 public:
  // `make_way` frees what it can when the GPU's memory runs short. Throws an Error of kind
  // `out_of_memory` if there are no addresses left.
  MappedReservation(std::shared_ptr<const Context> context, std::int64_t bytes,
                    std::function<void()> make_way);
  ~MappedReservation() override;

  // Growing queues the zeroing like a launch. Giving a piece back waits for the GPU.
  void commit(std::int64_t bytes) override;

 private:
  [[nodiscard]] DeviceAddress address_at(std::int64_t offset) const;
  [[nodiscard]] std::int64_t mapped() const { return boundaries_.back(); }
  [[nodiscard]] Status map_piece(std::int64_t bytes);
  [[nodiscard]] Status map_up_to(std::int64_t end);
  [[nodiscard]] Status unmap_after(std::int64_t end) noexcept;
  void zero(std::int64_t begin, std::int64_t end) const;

  std::shared_ptr<const Context> context_;
  std::function<void()> make_way_;
  std::int64_t committed_ = 0;
  // The offsets at which the mapped pieces start and end.
  std::vector<std::int64_t> boundaries_ = {0};
};

}  // namespace taichi_lite::cuda
