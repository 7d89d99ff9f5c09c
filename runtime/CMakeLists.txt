find_package(Threads REQUIRED)
taichi_lite_library(runtime)
target_link_libraries(taichi_lite_runtime PUBLIC Threads::Threads)
