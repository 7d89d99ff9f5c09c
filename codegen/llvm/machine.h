// LLVM's optimiser and back end for one processor.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "taichi_lite/codegen/disk_cache.h"
#include "taichi_lite/codegen/recent_code.h"

namespace llvm {
class MCSubtargetInfo;
class Module;
}  // namespace llvm

namespace taichi_lite::codegen {

enum class Output : std::uint8_t { llvm_ir, assembly, object };

// Marks a function whose vectors are already in the form that the back end handles best.
inline constexpr const char* vectorized_attribute = "taichi-lite-vectorized";

// Marks a one-lane function whose innermost loops are worth offering to LLVM's vectoriser.
inline constexpr const char* serial_loops_attribute = "taichi-lite-serial-loops";

// Marks a function whose loops stand for recursive calls, and choose their way by flags.
inline constexpr const char* recursion_attribute = "taichi-lite-recursion";

class BackEnd;

// Any number of threads may compile with it at once.
class Machine {
 public:
  // The target's back end has been registered with LLVM.
  Machine(std::string triple, std::string processor, std::string features,
          std::optional<DiskCache> cache);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  // Takes a list such as "+avx2,+fma".
  [[nodiscard]] bool has_features(const std::string& features) const;

  // Optimises the module that `fill` builds, and returns it in the form asked for. Where LLVM
  // fails, it throws as `run_llvm` does, and the next call starts afresh.
  std::string compile(const std::function<void(llvm::Module&)>& fill, Output output);

 private:
  std::unique_ptr<BackEnd> take_back_end();

  std::string triple_;
  std::string processor_;
  std::string features_;
  std::unique_ptr<const llvm::MCSubtargetInfo> subtarget_;
  std::optional<DiskCache> cache_;
  RecentCode recent_;                           // serves if there is no `cache_`
  std::mutex mutex_;                            // guards what follows
  std::vector<std::unique_ptr<BackEnd>> idle_;  // left by earlier compiles
};

}  // namespace taichi_lite::codegen
