# A library of its own, so that only those who run kernels link Boost.Context and take these flags.
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

add_library(lastbit_lanes STATIC
  exchange.cpp
  fiber.cpp
  fiber_block.cpp
  launch.cpp
  matrix.cpp
  scalar.cpp
  wmma.cpp
)
add_library(lastbit::lanes ALIAS lastbit_lanes)
set_target_properties(lastbit_lanes PROPERTIES EXPORT_NAME lanes POSITION_INDEPENDENT_CODE ON)
target_include_directories(lastbit_lanes PRIVATE ${PROJECT_SOURCE_DIR}/emu)
target_link_libraries(lastbit_lanes PUBLIC lastbit PRIVATE fmt::fmt Boost::context)
# Kernels cast pointers freely and say `#pragma unroll`, and their own arithmetic must be neither fused nor reordered.
target_compile_options(lastbit_lanes INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-fno-fast-math;-ffp-contract=off;-Wno-unknown-pragmas>")
install(TARGETS lastbit_lanes EXPORT lastbit-targets)
