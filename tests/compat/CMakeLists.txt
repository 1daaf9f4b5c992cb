# Programs that were written against a release. They stay as they are, and must still build and pass.
foreach(program library report values kernel)
  set(target lastbit_3c6730e_${program})
  add_executable(${target} 3c6730e/${program}.cpp)
  target_link_libraries(${target} PRIVATE lastbit::lastbit)
  # A field that a later release adds is left out of every initialiser here.
  target_compile_options(${target} PRIVATE -O0 -Wno-missing-field-initializers)
  add_test(NAME compat/3c6730e/${program} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/3c6730e/files)
endforeach()
target_link_libraries(lastbit_3c6730e_values PRIVATE GTest::gmock rapidcheck Eigen3::Eigen)
target_link_libraries(lastbit_3c6730e_kernel PRIVATE lastbit::lanes)
