find_package(CLI11 2.1 REQUIRED)

add_executable(lastbit_cli
  attention.cpp
  cast.cpp
  check.cpp
  command.cpp
  compact.cpp
  compare_archs.cpp
  demo.cpp
  examples.cpp
  explain.cpp
  file_arguments.cpp
  formats.cpp
  generate.cpp
  golden.cpp
  info.cpp
  input_watch.cpp
  kernel_argument.cpp
  kernels.cpp
  layout.cpp
  main.cpp
  norms.cpp
  op.cpp
  option_arguments.cpp
  peak.cpp
  probe.cpp
  product.cpp
  product_arguments.cpp
  quantize.cpp
  replay.cpp
  run.cpp
  suite.cpp
  tensor_argument.cpp
  terminal.cpp
  unfinished.cpp
  units.cpp
  verdict.cpp
)
set_target_properties(lastbit_cli PROPERTIES OUTPUT_NAME lastbit)
target_compile_definitions(lastbit_cli PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
# It does little work of its own, and optimising it under the sanitizers takes minutes.
target_compile_options(lastbit_cli PRIVATE $<$<CONFIG:Sanitize>:-O0>)
target_link_libraries(lastbit_cli PRIVATE lastbit_internal CLI11::CLI11)
install(TARGETS lastbit_cli)
