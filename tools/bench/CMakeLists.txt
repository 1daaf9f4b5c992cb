find_package(benchmark REQUIRED)
find_package(OpenBLAS REQUIRED CONFIG)

add_executable(lastbit_bench
  cast.cpp
  gemm.cpp
  main.cpp
  op.cpp
)
target_include_directories(lastbit_bench SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(lastbit_bench PRIVATE lastbit_internal benchmark::benchmark hwy::hwy ${OpenBLAS_LIBRARIES})
