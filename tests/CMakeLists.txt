find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 3.10 REQUIRED)
include(GoogleTest)

add_executable(lastbit_tests
  support/hard_inputs.cpp
  support/main.cpp
  support/oracle.cpp

  format/rounding_test.cpp
  tensor/tensor_test.cpp
  exact/dot_test.cpp
  unit/probes_test.cpp
  unit/rule_test.cpp
  unit/select_test.cpp
  kernel/gemm_test.cpp
  kernel/tuned_test.cpp
  check/compare_test.cpp
  check/verdict_test.cpp
)
target_include_directories(lastbit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit_tests PRIVATE lastbit_internal GTest::gmock rapidcheck Boost::headers hwy::hwy)
# Tests spend their time in the library, and optimising them further doubles the time that they take to build.
target_compile_options(lastbit_tests PRIVATE -O1)
# Joined, the sources share one parse of GoogleTest and rapidcheck. File-local names must differ between them.
set_target_properties(lastbit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
gtest_discover_tests(lastbit_tests DISCOVERY_MODE PRE_TEST)

# Each file of end-to-end tests is one CTest test. conftest.py exits with 77 if all of it was skipped.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
string(FIND "${CMAKE_CXX_FLAGS}" "-fsanitize" sanitize_at)
foreach(script IN LISTS scripts)
  add_test(NAME ${script} COMMAND Python3::Interpreter -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${script} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "LASTBIT_BUILD=${PROJECT_BINARY_DIR};LASTBIT_SANITIZED=$<NOT:$<EQUAL:${sanitize_at},-1>>")
endforeach()
