find_package(benchmark REQUIRED)
find_package(OpenBLAS REQUIRED CONFIG)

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
target_include_directories(lastbit_bench SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(lastbit_bench PRIVATE lastbit_internal lastbit::lanes benchmark::benchmark hwy::hwy ${OpenBLAS_LIBRARIES})
# It has CUDA's macros and global names.
set_source_files_properties(lanes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
