// Calls each module that its arguments name through one header, and prints a line for each.

#include <iostream>
#include <span>
#include <vector>

#include "forces/module.h"

int main(int count, char** arguments) {
  for (const char* directory : std::span(arguments + 1, arguments + count)) {
    try {
      const taichi_lite::modules::forces::Kernels kernels(
          taichi_lite::aot::Module::load(directory));
      std::vector<float> x = {10};
      const auto [low, high] = kernels.pull(2, 3, x);
      std::cout << low << ' ' << high << '\n';
    } catch (const taichi_lite::aot::ModuleError& error) {
      std::cout << error.what() << '\n';
    }
  }
}
