// Loads and calls saved modules from C, and from any language that can call C.
#pragma once

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum taichi_lite_status {
  TAICHI_LITE_OK = 0,
  TAICHI_LITE_BAD_ARGUMENT = 1,  // nothing has run or changed
  TAICHI_LITE_BAD_MODULE = 2,
  TAICHI_LITE_ASSERTION_FAILED = 3,
  TAICHI_LITE_OUT_OF_MEMORY = 4,
  TAICHI_LITE_DEVICE_FAILED = 5,
  TAICHI_LITE_INTERNAL_ERROR = 6,
} taichi_lite_status;

enum taichi_lite_dtype {
  TAICHI_LITE_U1 = 0,  // one byte that holds 0 or 1
  TAICHI_LITE_I8 = 1,
  TAICHI_LITE_I16 = 2,
  TAICHI_LITE_I32 = 3,
  TAICHI_LITE_I64 = 4,
  TAICHI_LITE_U8 = 5,
  TAICHI_LITE_U16 = 6,
  TAICHI_LITE_U32 = 7,
  TAICHI_LITE_U64 = 8,
  TAICHI_LITE_F16 = 9,
  TAICHI_LITE_BF16 = 10,
  TAICHI_LITE_F32 = 11,
  TAICHI_LITE_F64 = 12,
};

enum taichi_lite_view_flag {
  TAICHI_LITE_READ_ONLY = 1,
  TAICHI_LITE_ON_DEVICE = 2,  // the address is one of the module's GPU
};

// A scalar has rank 0. The axes of a vector or matrix element come last.
typedef struct taichi_lite_view {
  void* data;
  int32_t dtype;
  int32_t rank;
  const int64_t* extents;
  const int64_t* strides;  // in scalars; null for C-contiguous data
  uint32_t flags;
} taichi_lite_view;

typedef struct taichi_lite_module taichi_lite_module;

#pragma GCC visibility push(default)

// Why this thread's last failed call failed. The text lasts until its next failure.
const char* taichi_lite_last_error(void);

// On failure, sets `*loaded` to null.
taichi_lite_status taichi_lite_load(const char* directory, taichi_lite_module** loaded);
void taichi_lite_unload(taichi_lite_module* loaded);

// Null once `index` is past the last. The text lasts as long as the module.
const char* taichi_lite_kernel_name(const taichi_lite_module* loaded, size_t index);
const char* taichi_lite_graph_name(const taichi_lite_module* loaded, size_t index);
const char* taichi_lite_field_name(const taichi_lite_module* loaded, size_t index);

// `results` has one view for each of the kernel's results, or none.
taichi_lite_status taichi_lite_call(const taichi_lite_module* loaded, const char* kernel,
                                    const taichi_lite_view* arguments, size_t argument_count,
                                    const taichi_lite_view* results, size_t result_count);
// Takes each of the graph's arguments once, in any order: `names[k]` is the name of `arguments[k]`.
taichi_lite_status taichi_lite_run_graph(const taichi_lite_module* loaded, const char* graph,
                                         const char* const* names,
                                         const taichi_lite_view* arguments, size_t argument_count);
// Waits for every kernel called so far.
taichi_lite_status taichi_lite_synchronize(const taichi_lite_module* loaded);

// Describes a field as a view with no data. Its extents last as long as the module.
taichi_lite_status taichi_lite_describe_field(const taichi_lite_module* loaded, const char* field,
                                              taichi_lite_view* description);
// The view is contiguous. It has the field's shape, or one axis that holds all the scalars.
// Inactive cells of a sparse field read as zero, and a write activates those that are not zero.
taichi_lite_status taichi_lite_read_field(const taichi_lite_module* loaded, const char* field,
                                          const taichi_lite_view* destination);
taichi_lite_status taichi_lite_write_field(const taichi_lite_module* loaded, const char* field,
                                           const taichi_lite_view* source);
// Deactivates every cell of the highest sparse node above the field, and so all below that. With a
// null `field`, it deactivates every cell of the module.
taichi_lite_status taichi_lite_deactivate_all(const taichi_lite_module* loaded, const char* field);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
