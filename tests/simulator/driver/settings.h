// The simulated hardware and driver. The environment is read at each use, so that a test can change
// it within one process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace simulator::settings {

std::uint64_t seed();
int device_count();
int compute_capability();  // as 90 for sm_90
int multiprocessors();
int driver_version();  // as 12040 for 12.4
std::uint64_t memory_bytes();
bool has_virtual_memory();
std::optional<std::string> forced_compile_error();
std::optional<std::string> dump_folder();

inline constexpr int threads_per_block = 1024;
inline constexpr int threads_per_multiprocessor = 1024;
inline constexpr int blocks_per_multiprocessor = 16;
inline constexpr int shared_bytes_per_block = 48 * 1024;
inline constexpr int shared_bytes_per_multiprocessor = 64 * 1024;

}  // namespace simulator::settings
