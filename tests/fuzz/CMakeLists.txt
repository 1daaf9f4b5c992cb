# The readers of files under libFuzzer, ASan and UBSan. It needs Clang; run.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(lastbit_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)

add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
file(GLOB sources CONFIGURE_DEPENDS ${root}/emu/io/*.cpp ${root}/emu/tensor/*.cpp)
add_library(readers STATIC ${sources} ${root}/emu/support/memory.cpp ${root}/emu/support/text.cpp)
target_include_directories(readers PUBLIC ${root}/include ${root}/emu)
target_link_libraries(readers PUBLIC fmt::fmt ZLIB::ZLIB nlohmann_json::nlohmann_json)

foreach(ending npy npz safetensors pt bin hex csv)
  add_executable(fuzz_${ending} read_file.cpp)
  target_compile_definitions(fuzz_${ending} PRIVATE LASTBIT_FUZZ_FILE="x.${ending}")
  target_link_libraries(fuzz_${ending} PRIVATE readers)
endforeach()
