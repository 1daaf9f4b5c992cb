find_package(benchmark REQUIRED)
find_package(OpenBLAS REQUIRED CONFIG)

add_library(lastbit_bench_products STATIC floor.cpp products.cpp)
target_include_directories(lastbit_bench_products PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(lastbit_bench_products SYSTEM PUBLIC ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(lastbit_bench_products PUBLIC lastbit_internal hwy::hwy ${OpenBLAS_LIBRARIES})

add_executable(lastbit_bench
  attention.cpp
  cast.cpp
  diagnosis.cpp
  gemm.cpp
  lanes.cpp
  kernel.cpp
  main.cpp
  op.cpp
  search.cpp
  units.cpp
)
target_link_libraries(lastbit_bench PRIVATE lastbit_bench_products lastbit::lanes benchmark::benchmark)
# One has CUDA's macros and global names, and the other includes itself for each instruction set.
set_source_files_properties(lanes.cpp floor.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(lastbit_cliffs cliffs.cpp)
target_link_libraries(lastbit_cliffs PRIVATE lastbit_bench_products)
