add_executable(machine_limits machine_limits.cpp)
target_link_libraries(machine_limits PRIVATE taichi_lite_runtime)
# It runs where it is built, and a limit needs the widest instructions there.
target_compile_options(machine_limits PRIVATE -march=native -ffp-contract=fast)

add_executable(thread_costs thread_costs.cpp)
target_link_libraries(thread_costs PRIVATE taichi_lite_runtime)
