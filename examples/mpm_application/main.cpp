// Runs the simulation that mpm_export.py saved, with no Python and no LLVM, and draws it as text.

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "mpm/module.h"

namespace {

namespace aot = taichi_lite::aot;
using Kernels = taichi_lite::modules::mpm::Kernels;

template <typename Scalar>
void load_field(const aot::Module& module, const std::filesystem::path& directory,
                const std::string& name) {
  const std::filesystem::path path = directory / (name + ".bin");
  std::vector<Scalar> values(std::filesystem::file_size(path) / sizeof(Scalar));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(values.data()), std::ssize(values) * sizeof(Scalar));
  if (!file) throw std::runtime_error("cannot read " + path.string());
  module.write_field(name, values);
}

void save_positions(const aot::Module& module, const std::filesystem::path& path) {
  std::vector<std::array<float, 2>> positions(module.field("position").element_count());
  module.read_field("position", positions);
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(positions.data()),
             std::ssize(positions) * sizeof(positions[0]));
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

void draw(const Kernels& kernels) {
  constexpr int rows = 24;
  constexpr int columns = 56;
  std::vector<std::int32_t> counts(rows * columns);
  const auto [x, y] = kernels.count_particles({counts.data(), {rows, columns}});
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      std::cout << (counts[(row * columns) + column] > 0 ? '#' : '.');
    }
    std::cout << '\n';
  }
  std::cout << "mean position: " << x << ' ' << y << '\n';
}

// Negative unless the text is a count.
int parse_count(std::string_view text) {
  int count = -1;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end ? count : -1;
}

}  // namespace

int main(int count, char** arguments) try {
  const int steps = count == 3 || count == 4 ? parse_count(arguments[2]) : -1;
  if (steps < 0) {
    std::cerr << "usage: mpm_application MODULE STEPS [FILE_FOR_POSITIONS]\n";
    return 2;
  }
  const std::filesystem::path directory = arguments[1];
  const auto module = aot::Module::load(directory);
  load_field<float>(module, directory, "position");
  load_field<std::int32_t>(module, directory, "body");
  load_field<float>(module, directory, "deformation");

  const Kernels kernels(module);
  for (int step = 0; step < steps; ++step) kernels.step();
  draw(kernels);
  std::cout << steps << " steps on " << module.target() << '\n';
  if (count == 4) save_positions(module, arguments[3]);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
