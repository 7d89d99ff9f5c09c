// %tid.x and its kin.
#pragma once

#include <string_view>

#include "machine/kernel.h"

namespace simulator {

// Null if no special register has this name.
decltype(SpecialRegister::value) find_special_register(std::string_view name);

}  // namespace simulator
