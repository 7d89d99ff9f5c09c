// A shadow is a buffer with the type and shape of another. It holds gradients, duals or marks.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "taichi_lite/ir/kernel.h"

namespace taichi_lite::passes::autodiff {

// The shadow of each buffer that has one.
using Shadows = std::map<int, int>;

// Gives the number of a new memory parameter.
int add_memory_parameter(ir::Kernel& kernel, std::int64_t bytes);

// Gives the number of the tree, whose handle and columns are the new last parameters.
int add_tree(ir::Kernel& kernel, std::shared_ptr<const sparse::SparseLayout> layout);

// Gives the buffer of a new last parameter, which is an array of scalars.
int add_array(ir::Kernel& kernel, const std::string& name, DType type, int rank = 1);

// These give the shadow's number, and name it after the buffer and its role.

// The shadow of a field lies at these components, and has these holders if it is sparse. If the
// kernel uses that field already, it is that.
int add_field_shadow(ir::Kernel& kernel, int buffer, std::string_view role,
                     std::vector<ir::Buffer::Component> components,
                     std::vector<ir::TreeNode> holders);
// The shadow of an array is the kernel's new last parameter.
int add_array_shadow(ir::Kernel& kernel, int buffer, std::string_view role);
// The shadow of a scratch or local buffer is another.
int add_internal_shadow(ir::Kernel& kernel, int buffer, std::string_view role);

// Sets `Parameter::written` according to the kernel's code.
void mark_written_parameters(ir::Kernel& kernel);

}  // namespace taichi_lite::passes::autodiff
