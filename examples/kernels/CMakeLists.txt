# For the emulator, a .cu file is ordinary C++.
add_executable(lastbit_first_kernel first_kernel.cu)
set_source_files_properties(first_kernel.cu PROPERTIES LANGUAGE CXX)
target_link_libraries(lastbit_first_kernel PRIVATE lastbit::lanes)
