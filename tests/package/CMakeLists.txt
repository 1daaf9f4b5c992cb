# A project outside lastbit, as a user would write it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(LASTBIT_URL)
  include(FetchContent)
  FetchContent_Declare(lastbit GIT_REPOSITORY ${LASTBIT_URL} GIT_TAG ${LASTBIT_TAG})
  FetchContent_MakeAvailable(lastbit)
else()
  find_package(lastbit REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE lastbit::lastbit)

add_executable(kernel kernel.cu)
set_source_files_properties(kernel.cu PROPERTIES LANGUAGE CXX)
target_link_libraries(kernel PRIVATE lastbit::lanes)
