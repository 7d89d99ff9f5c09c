// Calls the module that test_installed.py saves, through the C API, and prints what happens.

#include <stdio.h>
#include <taichi_lite/runtime/module/c_api.h>

static void report(taichi_lite_status status) {
  if (status != TAICHI_LITE_OK) printf("%d: %s\n", (int)status, taichi_lite_last_error());
}

static void show_marks(const taichi_lite_module* module) {
  int32_t count = -1, cells[6];
  const int64_t six = 6;
  report(taichi_lite_call(module, "count_marks", NULL, 0,
                          &(taichi_lite_view){&count, TAICHI_LITE_I32}, 1));
  report(taichi_lite_read_field(module, "marks",
                                &(taichi_lite_view){cells, TAICHI_LITE_I32, 1, &six}));
  printf("%d active, ending with %d\n", count, cells[5]);
}

static void use_a_sparse_field(const taichi_lite_module* module) {
  show_marks(module);
  report(taichi_lite_deactivate_all(module, "marks"));
  show_marks(module);
  int32_t cells[] = {0, 3, 0, 0, 0, 4};
  taichi_lite_view marks = {0};
  report(taichi_lite_describe_field(module, "marks", &marks));
  marks.data = cells;
  report(taichi_lite_write_field(module, "marks", &marks));
  show_marks(module);
  report(taichi_lite_deactivate_all(module, "grid"));
  report(taichi_lite_deactivate_all(module, NULL));
  show_marks(module);
}

int main(int count, char** arguments) {
  taichi_lite_module* module = NULL;
  report(taichi_lite_load("absent", &module));
  report(taichi_lite_synchronize(module));
  report(taichi_lite_load(arguments[count - 1], &module));
  if (module == NULL) return 1;
  printf("%s %s %d\n", taichi_lite_kernel_name(module, 0), taichi_lite_field_name(module, 0),
         taichi_lite_field_name(module, 3) == NULL);

  float a = 2, x[] = {1, 2, 3, 4}, y[] = {10, 20};
  const int64_t two = 2;
  taichi_lite_view views[] = {{&a, TAICHI_LITE_F32},
                              {x, TAICHI_LITE_F32, 1, &two, &two, TAICHI_LITE_READ_ONLY},
                              {y, TAICHI_LITE_F32, 1, &two}};
  report(taichi_lite_call(module, "saxpy", views, 3, NULL, 0));
  views[0].dtype = 77;
  report(taichi_lite_call(module, "saxpy", views, 3, NULL, 0));
  printf("%g %g\n", y[0], y[1]);

  int8_t small = -1;
  int64_t large = 43, sum = 0;
  const taichi_lite_view terms[] = {{&small, TAICHI_LITE_I8}, {&large, TAICHI_LITE_I64}};
  report(taichi_lite_call(module, "new", terms, 2, &(taichi_lite_view){&sum, TAICHI_LITE_I64}, 1));
  printf("%d\n", (int)sum);

  int32_t cells[] = {1, 2, 3, 4, 5, 6};
  taichi_lite_view grid = {0};
  report(taichi_lite_describe_field(module, "grid", &grid));
  grid.data = cells;
  report(taichi_lite_write_field(module, "grid", &grid));
  report(taichi_lite_call(module, "double_grid", NULL, 0, NULL, 0));
  report(taichi_lite_read_field(module, "grid", &grid));
  printf("%dx%d ends with %d\n", (int)grid.extents[0], (int)grid.extents[1], cells[5]);
  use_a_sparse_field(module);
  taichi_lite_unload(module);
}
