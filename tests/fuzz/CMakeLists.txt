# The readers of files and of PTX under libFuzzer, ASan and UBSan. It needs Clang; run.sh builds and runs it.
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

file(GLOB parser CONFIGURE_DEPENDS ${root}/emu/ptx/text/*.cpp)
add_executable(fuzz_ptx_parser read_ptx.cpp ${parser} ${root}/emu/support/text.cpp)

# Only the executor is built for the fuzzer. The arithmetic that it calls comes from the ordinary build of the
# library, whose own copy of the executor is linked later and so loses.
set(LASTBIT_LIBRARY ${root}/build/emu/liblastbit.a CACHE FILEPATH "The library, from a build without sanitizers")
file(GLOB_RECURSE executor CONFIGURE_DEPENDS ${root}/emu/ptx/*.cpp)
add_executable(fuzz_ptx_decoder read_ptx.cpp ${executor})
target_compile_definitions(fuzz_ptx_decoder PRIVATE LASTBIT_FUZZ_DECODER)
target_link_options(fuzz_ptx_decoder PRIVATE LINKER:--allow-multiple-definition)
target_link_libraries(fuzz_ptx_decoder PRIVATE ${LASTBIT_LIBRARY} hwy mpfr gmp ZLIB::ZLIB)

foreach(target fuzz_ptx_parser fuzz_ptx_decoder)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  target_include_directories(${target} PRIVATE ${root}/include ${root}/emu)
  target_link_libraries(${target} PRIVATE fmt::fmt)
endforeach()
