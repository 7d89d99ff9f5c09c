// The whole C++ kernel language, with its JIT compiler and export. For Eigen's types, also include
// "taichi_lite/dsl/eigen.h".
#pragma once

#include "taichi_lite/codegen/dsl/export.h"
#include "taichi_lite/codegen/dsl/jit.h"
#include "taichi_lite/dsl/array.h"
#include "taichi_lite/dsl/atomic.h"
#include "taichi_lite/dsl/graph.h"
#include "taichi_lite/dsl/kernel.h"
#include "taichi_lite/dsl/math.h"
#include "taichi_lite/dsl/matrix.h"
#include "taichi_lite/dsl/recursive_function.h"
#include "taichi_lite/dsl/texture.h"
#include "taichi_lite/dsl/threads.h"
#include "taichi_lite/dsl/tree.h"
