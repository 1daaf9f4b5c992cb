# tools/test.sh names one interpreter, for the tests and for this module.
if(Python3_EXECUTABLE AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind was not found; run: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# Our warnings are for our own sources, and nanobind compiles its run-time library in this folder.
get_directory_property(lastbit_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(lastbit_python STABLE_ABI NB_SUPPRESS_WARNINGS
  binding/attention.cpp
  binding/dlpack.cpp
  binding/elementwise.cpp
  binding/generators.cpp
  binding/hunt.cpp
  binding/inspect.cpp
  binding/keywords.cpp
  binding/matrix.cpp
  binding/module.cpp
  binding/norms.cpp
  binding/quantize.cpp
  binding/peak.cpp
  binding/probe.cpp
  binding/ptx.cpp
  binding/reports.cpp
  binding/tensors.cpp
  binding/triton.cpp
  binding/warp.cpp
)
target_compile_options(lastbit_python PRIVATE ${lastbit_options})
target_compile_definitions(lastbit_python PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(lastbit_python PRIVATE lastbit_internal)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Other modules in the process must neither see nor replace the library's symbols.
  target_link_options(lastbit_python PRIVATE LINKER:--exclude-libs,ALL)
endif()
set(package ${PROJECT_BINARY_DIR}/python/lastbit)
set_target_properties(lastbit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS lastbit_python DESTINATION lastbit COMPONENT python)
  install(FILES ${PROJECT_SOURCE_DIR}/NOTICES.txt DESTINATION lastbit COMPONENT python)
  install(TARGETS lastbit_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # With these links, PYTHONPATH=build/python imports the package as it stands in the checkout.
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lastbit lastbit/*.py* lastbit/py.typed)
  file(MAKE_DIRECTORY ${package})
  foreach(source IN LISTS sources)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lastbit/${source} ${package}/${source} SYMBOLIC)
  endforeach()
endif()
