# The compiled parts of the capture runner. A project of its own, which needs none of lastbit's dependencies.
# capture.py builds it; a part whose tools are missing is left out.
cmake_minimum_required(VERSION 3.18)
project(lastbit_capture LANGUAGES CXX)

set(LASTBIT_CUDA_TARGETS "sm_75;sm_80;sm_89;sm_90a;sm_100a;sm_120a" CACHE STRING "Architectures to build for")
set(LASTBIT_CUDA_WHEELS "" CACHE STRING "Further folders with include/ and lib/, searched after the toolkit")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
add_compile_options(-O1 -Wall -Wextra $<$<BOOL:${LASTBIT_WERROR}>:-Werror>)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
add_library(capture_inputs SHARED fill.cpp ${root}/emu/inputs/fill.cpp)
target_include_directories(capture_inputs PRIVATE ${root}/include ${root}/emu)

# Only nvcc is asked for, since a toolkit from PyPI has no libcudart.so.
find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "nvcc was not found: building the input generator only")
  return()
endif()
get_filename_component(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} REALPATH)
get_filename_component(toolkit ${nvcc}/../.. ABSOLUTE)

# Machine code only, so that the driver cannot compile other code than the provenance names.
foreach(target IN LISTS LASTBIT_CUDA_TARGETS)
  string(REPLACE sm_ compute_ virtual ${target})
  list(APPEND gencode -gencode=arch=${virtual},code=${target})
endforeach()
add_custom_target(capture_kernels ALL VERBATIM BYPRODUCTS kernels.fatbin
  COMMAND ${nvcc} -std=c++20 -I${root}/include -fatbin ${gencode}
    ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o kernels.fatbin)

# A header and its library come from one folder, the first that has both.
function(add_vendor_part name header)
  foreach(prefix IN LISTS toolkit LASTBIT_CUDA_WHEELS ITEMS /usr/local /usr)
    find_path(${name}_include ${header} PATHS ${prefix} NO_DEFAULT_PATH
      PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE})
    find_library(${name}_library NAMES ${ARGN} PATHS ${prefix} NO_DEFAULT_PATH
      PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
    if(${name}_include AND ${name}_library)
      add_library(capture_${name} SHARED ${name}.cpp)
      target_include_directories(capture_${name} SYSTEM PRIVATE ${${name}_include} ${toolkit}/include)
      target_link_libraries(capture_${name} PRIVATE ${${name}_library})
      # An RPATH, unlike a RUNPATH, also serves the libraries that the vendor's library opens.
      target_link_options(capture_${name} PRIVATE LINKER:--no-undefined LINKER:--disable-new-dtags)
      return()
    endif()
    unset(${name}_include CACHE)
    unset(${name}_library CACHE)
  endforeach()
  message(STATUS "${header} or its library was not found: leaving out ${name}")
endfunction()

add_vendor_part(cublaslt cublasLt.h cublasLt libcublasLt.so.13 libcublasLt.so.12)
add_vendor_part(cudnn cudnn.h cudnn libcudnn.so.9)
