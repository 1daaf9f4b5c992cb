find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 3.10 REQUIRED)
include(GoogleTest)

add_executable(lastbit_tests
  support/hard_inputs.cpp
  support/main.cpp
  support/oracle.cpp
  support/slow_kernel.cpp
  support/oracle_amd.cpp

  format/rounding_test.cpp
  tensor/tensor_test.cpp
  exact/dot_test.cpp
  ops/cast_test.cpp
  ops/stochastic_test.cpp
  unit/probes_test.cpp
  unit/rule_test.cpp
  unit/select_test.cpp
  warp/warp_test.cpp
  simt/thread_block_test.cpp
  ptx/module_test.cpp
  kernel/conv_test.cpp
  kernel/gemm_test.cpp
  kernel/presets_test.cpp
  kernel/schedule_test.cpp
  kernel/tuned_test.cpp
  peak/peak_test.cpp
  inputs/fill_test.cpp
  recording/options_test.cpp
  check/compare_test.cpp
  check/decide_test.cpp
  check/norms_test.cpp
  check/verdict_test.cpp
  diagnose/diagnosis_test.cpp
  hunt/hunt_test.cpp
  report/report_test.cpp
  report/store_test.cpp
)
target_include_directories(lastbit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit_tests PRIVATE lastbit_internal GTest::gmock rapidcheck Boost::headers hwy::hwy)
# Tests spend their time in the library, and optimising them further doubles the time that they take to build.
target_compile_options(lastbit_tests PRIVATE -O1)
gtest_discover_tests(lastbit_tests DISCOVERY_MODE PRE_TEST)

add_executable(lastbit_op_tests
  support/main.cpp
  support/op_judge.cpp
  ops/op_judged_test.cpp
  ops/op_test.cpp
  exact/estimate_test.cpp
  sfu/sfu_test.cpp
  check/check_op_test.cpp
  check/check_quantize_test.cpp
)
# The value types have the names of the formats, which the other tests use unqualified.
add_executable(lastbit_value_tests
  values/cuda_host_test.cpp
  values/eigen_test.cpp
  values/values_test.cpp
)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
target_link_libraries(lastbit_op_tests PRIVATE lastbit_internal GTest::gmock rapidcheck Boost::headers hwy::hwy)
target_link_libraries(lastbit_value_tests PRIVATE lastbit_internal GTest::gtest_main Eigen3::Eigen)
# With the sanitizers on, g++ 12 warns of a copy inside cpp_int that is sound.
target_compile_options(lastbit_op_tests PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_options(lastbit_value_tests PRIVATE -O0)
foreach(target lastbit_op_tests lastbit_value_tests)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST)
endforeach()
# Every pair of operands of 8 bits or fewer, where the tests take a sample. Too slow for CI.
add_custom_target(sweep_ops USES_TERMINAL
  COMMAND ${CMAKE_COMMAND} -E env LASTBIT_SWEEP=1 $<TARGET_FILE:lastbit_op_tests> --gtest_filter=OpJudged.*)

# Every 16-bit and f32 operand of the functions that have an estimate, for some minutes.
add_custom_target(sweep_functions USES_TERMINAL
  COMMAND ${CMAKE_COMMAND} -E env LASTBIT_SWEEP=1 $<TARGET_FILE:lastbit_op_tests> --gtest_filter=*Estimated*)

# The judges of conversions. Where the CUDA toolkit is installed, the host code of its headers is one of them.
add_library(lastbit_cast_judges STATIC support/cast_judge.cpp support/cuda_casts.cpp)
target_include_directories(lastbit_cast_judges PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit_cast_judges PUBLIC lastbit_internal PRIVATE Boost::headers)
find_package(CUDAToolkit 12.8 QUIET)
if(CUDAToolkit_FOUND)
  target_include_directories(lastbit_cast_judges SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(lastbit_value_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
target_link_libraries(lastbit_tests PRIVATE lastbit_cast_judges)

add_executable(lastbit_sweep EXCLUDE_FROM_ALL ops/cast_sweep.cpp)
target_link_libraries(lastbit_sweep PRIVATE lastbit_cast_judges)

# The tuned path against the plain one on 10^11 products, for about half an hour.
add_executable(lastbit_tuned_sweep EXCLUDE_FROM_ALL kernel/tuned_sweep.cpp support/hard_inputs.cpp)
target_include_directories(lastbit_tuned_sweep PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit_tuned_sweep PRIVATE lastbit_internal GTest::gmock rapidcheck hwy::hwy)
add_custom_target(sweep_tuned USES_TERMINAL COMMAND lastbit_tuned_sweep)

# CUDA's macros and global names stay out of the other tests.
add_executable(lastbit_lanes_tests
  lanes/error_kinds_test.cpp lanes/errors_test.cpp lanes/examples_test.cpp lanes/kernels_test.cpp)
target_link_libraries(lastbit_lanes_tests PRIVATE lastbit::lanes GTest::gmock_main)
target_compile_options(lastbit_lanes_tests PRIVATE -O0)
gtest_discover_tests(lastbit_lanes_tests DISCOVERY_MODE PRE_TEST)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_library(lastbit_emulated_kernels MODULE capture/emulated_kernels.cpp)
  target_link_libraries(lastbit_emulated_kernels PRIVATE lastbit::lanes)
endif()
# The study of planted faults. The tests run a slice of it, and the target `study` all of it, for some minutes.
add_library(lastbit_study_cases STATIC diagnose/cases.cpp diagnose/kernels.cpp)
target_include_directories(lastbit_study_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit_study_cases PUBLIC lastbit_internal)
target_compile_options(lastbit_study_cases PRIVATE -O1)
target_link_libraries(lastbit_tests PRIVATE lastbit_study_cases)
add_executable(lastbit_study diagnose/study.cpp)
target_link_libraries(lastbit_study PRIVATE lastbit_study_cases)
target_compile_options(lastbit_study PRIVATE -O1)
add_custom_target(study USES_TERMINAL COMMAND lastbit_study)
# The study of verdicts on correct and faulty kernels. python/test_study.py runs a slice of it.
if(LASTBIT_BUILD_PYTHON)
  add_custom_target(study_verdicts USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python $<TARGET_FILE:Python3::Interpreter> -B
      ${CMAKE_CURRENT_SOURCE_DIR}/study/run.py --log ${PROJECT_BINARY_DIR}/study_verdicts.jsonl)
  # All the real cuBLASLt outputs. python/test_library_output.py runs a share of them.
  add_custom_target(study_library_output USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python $<TARGET_FILE:Python3::Interpreter> -B
      ${CMAKE_CURRENT_SOURCE_DIR}/study/library_output.py)
  add_custom_target(study_field USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python $<TARGET_FILE:Python3::Interpreter> -B
      ${CMAKE_CURRENT_SOURCE_DIR}/field/run.py)
  # All the digests of the special-function unit, on both paths.
  add_custom_target(sweep_sfu USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env LASTBIT_SWEEP=1 $<TARGET_FILE:lastbit_op_tests> --gtest_filter=SpecialFunctions.*
    COMMAND ${CMAKE_COMMAND} -E env LASTBIT_SWEEP=1 LASTBIT_BUILD=${PROJECT_BINARY_DIR} $<TARGET_FILE:Python3::Interpreter> -B
      -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/python/test_special_functions.py -k digests)
  add_dependencies(sweep_sfu lastbit_python)
  # Each Triton kernel on five GPUs. It needs the Python that tools/test_torch.sh makes.
  add_custom_target(study_triton USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env LASTBIT_BUILD=${PROJECT_BINARY_DIR} LASTBIT_EVERY_GPU=1 LASTBIT_REQUIRE_TORCH=1
      ${PROJECT_SOURCE_DIR}/build/torch/bin/python -B -m pytest -q
      ${CMAKE_CURRENT_SOURCE_DIR}/python/with_torch/test_triton_kernels.py)
  add_dependencies(study_triton lastbit_python)
  add_custom_target(study_attention USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python $<TARGET_FILE:Python3::Interpreter> -B
      ${CMAKE_CURRENT_SOURCE_DIR}/study/attention/run.py)
  add_dependencies(study_attention lastbit_python)
  add_dependencies(study_field lastbit_python)
  add_dependencies(study_verdicts lastbit_python)
  add_dependencies(study_library_output lastbit_python)
endif()

add_subdirectory(compat)

# Each file of end-to-end tests is one CTest test. conftest.py exits with 77 if all of it was skipped.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
if(NOT LASTBIT_BUILD_PYTHON)
  list(FILTER scripts EXCLUDE REGEX "^python/|_python[.]py$")
endif()
string(FIND "${CMAKE_CXX_FLAGS}" "-fsanitize" sanitize_at)
foreach(script IN LISTS scripts)
  add_test(NAME ${script} COMMAND Python3::Interpreter -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${script} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "LASTBIT_BUILD=${PROJECT_BINARY_DIR};LASTBIT_SANITIZED=$<NOT:$<EQUAL:${sanitize_at},-1>>")
endforeach()
