cmake_minimum_required(VERSION 3.22)
project(lastbit VERSION 0.1.0 DESCRIPTION "The exact bits that a GPU gives, on any CPU" LANGUAGES CXX)

option(LASTBIT_BUILD_CLI "Build the lastbit program" ${PROJECT_IS_TOP_LEVEL})
option(LASTBIT_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(LASTBIT_BUILD_TESTS "Build the tests" OFF)
option(LASTBIT_BUILD_BENCH "Build the benchmarks, which need OpenBLAS" OFF)
option(LASTBIT_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  add_compile_options(-O2)  # A parent without a build type would leave the vector kernels unoptimised.
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Joined, the sources build in less than half the time. To rebuild often, pass -DCMAKE_UNITY_BUILD=OFF.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
endif()

# These come after a parent project's flags and undo them: fused or reordered float arithmetic changes bits.
add_compile_options(-fno-fast-math -ffp-contract=off)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${LASTBIT_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # g++ 12 reports overlaps inside std::string that cannot happen.
elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  add_compile_options(-Wno-deprecated-declarations)  # The std::stable_sort of libstdc++ 12 calls such a function.
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0.3 REQUIRED)
find_package(ZLIB 1.2.9 REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(nlohmann_json 3.10 REQUIRED)

add_subdirectory(emu)
if(NOT SKBUILD)  # The Python package runs no kernels.
  add_subdirectory(emu/cuda)
endif()

# For our own programs and tests, which also use headers that are not installed.
add_library(lastbit_internal INTERFACE)
target_include_directories(lastbit_internal INTERFACE ${PROJECT_SOURCE_DIR}/emu)
target_link_libraries(lastbit_internal INTERFACE lastbit fmt::fmt)

if(LASTBIT_BUILD_CLI OR LASTBIT_BUILD_TESTS)
  add_subdirectory(tools/cli)
endif()
if(LASTBIT_BUILD_PYTHON)
  add_subdirectory(tools/python)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(examples/kernels)
endif()
if(LASTBIT_BUILD_BENCH)
  add_subdirectory(tools/bench)
endif()
if(LASTBIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
