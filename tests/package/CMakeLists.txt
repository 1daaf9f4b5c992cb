# A project outside lastbit, as a user would write it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(lastbit REQUIRED)
add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE lastbit::lastbit)
