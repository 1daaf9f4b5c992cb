add_library(lastbit STATIC
  support/interrupt.cpp
  support/memory.cpp
  support/parallel.cpp
  support/text.cpp

  format/distance.cpp
  format/names.cpp
  format/spelled.cpp

  tensor/codes.cpp
  tensor/interpret.cpp
  tensor/packing.cpp
  tensor/tensor.cpp

  io/cbor.cpp
  io/decimal_text.cpp
  io/file_identity.cpp
  io/hex.cpp
  io/input_file.cpp
  io/json.cpp
  io/load.cpp
  io/npy.cpp
  io/numeral.cpp
  io/open_file.cpp
  io/output_file.cpp
  io/packed_bits.cpp
  io/pickle.cpp
  io/pickled_fields.cpp
  io/raw.cpp
  io/read_words.cpp
  io/safetensors.cpp
  io/save.cpp
  io/shard_index.cpp
  io/text_lines.cpp
  io/text_table.cpp
  io/torch.cpp
  io/zip.cpp

  exact/activation.cpp
  exact/dot.cpp
  exact/estimate.cpp
  exact/function.cpp
  exact/reference.cpp
  exact/value_reader.cpp

  isa/amd_forms.cpp
  isa/gpus.cpp
  isa/move_form.cpp
  isa/products.cpp
  isa/ptx_forms.cpp
  isa/scalar_form.cpp
  isa/spelling.cpp
  isa/warp_form.cpp
  isa/words.cpp

  sfu/instruction.cpp
  sfu/intrinsic.cpp
  sfu/kernels.cpp
  sfu/plain.cpp
  sfu/tuned.cpp

  ops/approximation.cpp
  ops/blocks.cpp
  ops/cast.cpp
  ops/cast_kernels.cpp
  ops/cast_profiles.cpp
  ops/cast_rule.cpp
  ops/checkpoint_layer.cpp
  ops/dequantize.cpp
  ops/estimated_function.cpp
  ops/float_element.cpp
  ops/floor_division.cpp
  ops/integer_element.cpp
  ops/named_recipes.cpp
  ops/op.cpp
  ops/op_kernels.cpp
  ops/op_plan.cpp
  ops/op_profiles.cpp
  ops/operation.cpp
  ops/packed_weights.cpp
  ops/profile.cpp
  ops/promote.cpp
  ops/ptx_scalar.cpp
  ops/quantize.cpp
  ops/quantized_file.cpp
  ops/recipe.cpp
  ops/scheme.cpp
  ops/stochastic.cpp
  ops/tuned_cast.cpp

  unit/dot.cpp
  unit/instruction_name.cpp
  unit/loss.cpp
  unit/recorded.cpp
  unit/rules_cdna.cpp
  unit/rules_nvidia.cpp
  unit/rules_rdna.cpp
  unit/select.cpp
  unit/table.cpp

  warp/fragment.cpp
  warp/mma.cpp
  warp/move.cpp
  warp/shared_tile.cpp

  simt/exchange.cpp
  simt/launch.cpp
  simt/memory_space.cpp
  simt/thread_block.cpp

  ptx/decoder.cpp
  ptx/families.cpp
  ptx/linker.cpp
  ptx/module.cpp
  ptx/peeks.cpp
  ptx/run/access.cpp
  ptx/run/cluster.cpp
  ptx/run/global_access.cpp
  ptx/run/global_memory.cpp
  ptx/run/grid.cpp
  ptx/run/heap.cpp
  ptx/run/interpreter.cpp
  ptx/run/local_memory.cpp
  ptx/run/machine.cpp
  ptx/run/mbarrier.cpp
  ptx/run/shadow.cpp
  ptx/run/shared_access.cpp
  ptx/run/taint.cpp
  ptx/run/wording.cpp
  ptx/scalar/arithmetic.cpp
  ptx/scalar/async.cpp
  ptx/scalar/atomic.cpp
  ptx/scalar/barrier.cpp
  ptx/scalar/bits.cpp
  ptx/scalar/call.cpp
  ptx/scalar/collective.cpp
  ptx/scalar/comparison.cpp
  ptx/scalar/control.cpp
  ptx/scalar/conversion.cpp
  ptx/scalar/floating.cpp
  ptx/scalar/fusion.cpp
  ptx/scalar/integer.cpp
  ptx/scalar/lanewise.cpp
  ptx/scalar/load_store.cpp
  ptx/scalar/move.cpp
  ptx/scalar/stochastic.cpp
  ptx/scalar/system_calls.cpp
  ptx/scalar/uneven_sums.cpp
  ptx/scalar/video.cpp
  ptx/special.cpp
  ptx/survey.cpp
  ptx/matrix/forms.cpp
  ptx/matrix/fragment.cpp
  ptx/matrix/mma.cpp
  ptx/matrix/moves.cpp
  ptx/matrix/packing.cpp
  ptx/matrix/queue.cpp
  ptx/matrix/shared_factor.cpp
  ptx/matrix/spoilt.cpp
  ptx/matrix/tcgen05.cpp
  ptx/matrix/tensor_memory.cpp
  ptx/matrix/tensor_moves.cpp
  ptx/matrix/tensor_product_form.cpp
  ptx/matrix/wgmma.cpp
  ptx/matrix/wmma.cpp
  ptx/tma/bulk.cpp
  ptx/tma/replace.cpp
  ptx/tma/tensor_map.cpp
  ptx/tma/transfer.cpp
  ptx/text/lexer.cpp
  ptx/text/operands.cpp
  ptx/text/parser.cpp
  ptx/text/syntax.cpp
  ptx/variables.cpp

  options/option.cpp
  options/quantized_operands.cpp
  options/schedule.cpp
  options/tables.cpp
  options/values.cpp

  kernel/chain_cache.cpp
  kernel/conv.cpp
  kernel/conv_geometry.cpp
  kernel/epilogue.cpp
  kernel/gemm.cpp
  kernel/gemm_shapes.cpp
  kernel/groups.cpp
  kernel/library_choices.cpp
  kernel/merge_order.cpp
  kernel/operand.cpp
  kernel/operand_loader.cpp
  kernel/part.cpp
  kernel/plain.cpp
  kernel/plan.cpp
  kernel/presets.cpp
  kernel/scales.cpp
  kernel/setup.cpp
  kernel/solve.cpp
  kernel/sparsity.cpp
  kernel/stream_k.cpp
  kernel/sum.cpp
  kernel/tuned/double_reducer.cpp
  kernel/tuned/kernels.cpp
  kernel/tuned/reducer.cpp
  kernel/tuned/tile_runner.cpp
  kernel/weight_only.cpp
  kernel/weight_presets.cpp
  kernel/widening.cpp

  attention/lane_kernels.cpp
  attention/math.cpp
  attention/online_softmax.cpp
  attention/options.cpp
  attention/order.cpp
  attention/panel_product.cpp
  attention/pass.cpp
  attention/precision.cpp
  attention/problem.cpp
  attention/search.cpp
  attention/shared_errors.cpp
  attention/solve.cpp
  attention/truth.cpp

  inputs/defined.cpp
  inputs/fill.cpp
  inputs/generate.cpp
  inputs/generate_attention.cpp
  inputs/generate_factors.cpp
  inputs/patterns.cpp

  peak/figures.cpp
  peak/options.cpp
  peak/peak.cpp
  peak/work.cpp

  recording/case.cpp
  recording/cublaslt_model.cpp
  recording/fields.cpp
  recording/launch_model.cpp
  recording/library_attention.cpp
  recording/library_product.cpp
  recording/model.cpp
  recording/quantizer_model.cpp
  recording/recording.cpp
  recording/register_model.cpp
  recording/sparse_model.cpp
  recording/suite.cpp
  recording/suite_attention.cpp
  recording/suite_elementwise.cpp
  recording/suite_kernels.cpp
  recording/suite_launches.cpp
  recording/suite_matrix.cpp
  recording/suite_presets.cpp
  recording/suite_products.cpp

  diagnose/alter.cpp
  diagnose/attention/diagnose.cpp
  diagnose/attention/masks.cpp
  diagnose/attention/reads.cpp
  diagnose/attention/roundings.cpp
  diagnose/attention/rows.cpp
  diagnose/attention/softmaxes.cpp
  diagnose/attention/solvers.cpp
  diagnose/attention/specials.cpp
  diagnose/attention/trial.cpp
  diagnose/blind_spots.cpp
  diagnose/candidates.cpp
  diagnose/disagreement.cpp
  diagnose/elementwise.cpp
  diagnose/elementwise/approximations.cpp
  diagnose/elementwise/computation.cpp
  diagnose/elementwise/detours.cpp
  diagnose/elementwise/explain.cpp
  diagnose/elementwise/finding.cpp
  diagnose/elementwise/memory.cpp
  diagnose/elementwise/places.cpp
  diagnose/elementwise/relations.cpp
  diagnose/elementwise/residual.cpp
  diagnose/elementwise/settings.cpp
  diagnose/elementwise/value_classes.cpp
  diagnose/families.cpp
  diagnose/fault_search.cpp
  diagnose/legal_orders.cpp
  diagnose/likely_causes.cpp
  diagnose/nearest.cpp
  diagnose/operands.cpp
  diagnose/orders.cpp
  diagnose/patch.cpp
  diagnose/product_subject.cpp
  diagnose/quantizer_blocks.cpp
  diagnose/quantizer_bounds.cpp
  diagnose/quantizer_choices.cpp
  diagnose/quantizer_faults.cpp
  diagnose/quantizer_layouts.cpp
  diagnose/quantizer_residual.cpp
  diagnose/quantizer_scales.cpp
  diagnose/quantizer_trial.cpp
  diagnose/region.cpp
  diagnose/residual/axis_orders.cpp
  diagnose/residual/code_table.cpp
  diagnose/residual/confirm.cpp
  diagnose/residual/estimate.cpp
  diagnose/residual/extra_terms.cpp
  diagnose/residual/formula.cpp
  diagnose/residual/formula_problem.cpp
  diagnose/residual/free_fits.cpp
  diagnose/residual/index_rule.cpp
  diagnose/residual/linear.cpp
  diagnose/residual/locate_rules.cpp
  diagnose/residual/locate_tables.cpp
  diagnose/residual/misplaced.cpp
  diagnose/residual/misuse.cpp
  diagnose/residual/moved_results.cpp
  diagnose/residual/noise.cpp
  diagnose/residual/numbers.cpp
  diagnose/residual/pieces.cpp
  diagnose/residual/reading.cpp
  diagnose/residual/recodings.cpp
  diagnose/residual/relocation.cpp
  diagnose/residual/residual.cpp
  diagnose/residual/result_function.cpp
  diagnose/residual/scaled_lines.cpp
  diagnose/residual/scene.cpp
  diagnose/residual/sheet.cpp
  diagnose/residual/solve_for.cpp
  diagnose/residual/special_values.cpp
  diagnose/residual/survey.cpp
  diagnose/residual/term_weights.cpp
  diagnose/residual/window.cpp
  diagnose/rounding.cpp
  diagnose/scales.cpp
  diagnose/search.cpp
  diagnose/sieve.cpp
  diagnose/stream_guesses.cpp
  diagnose/stream_search.cpp
  diagnose/stream_witness.cpp
  diagnose/subject.cpp
  diagnose/terms.cpp
  diagnose/true_sums.cpp
  diagnose/weights.cpp
  diagnose/words.cpp

  check/accuracy.cpp
  check/accuracy_summary.cpp
  check/activation_error.cpp
  check/affine.cpp
  check/attention/check_attention.cpp
  check/attention/judge.cpp
  check/attention/row_test.cpp
  check/bound.cpp
  check/check_cast.cpp
  check/check_op.cpp
  check/check_product.cpp
  check/check_quantize.cpp
  check/compare_archs.cpp
  check/decide.cpp
  check/difference.cpp
  check/floor_formulas.cpp
  check/folded_zeros.cpp
  check/judge.cpp
  check/judge_readings.cpp
  check/map.cpp
  check/merge.cpp
  check/pooled.cpp
  check/pooled_patterns.cpp
  check/pooled_sample.cpp
  check/readings.cpp
  check/quantizer_output.cpp
  check/replay.cpp
  check/reproducer.cpp
  check/sample.cpp
  check/screen.cpp
  check/sides.cpp
  check/terms.cpp
  check/tolerance.cpp
  check/trials.cpp
  check/worst.cpp

  report/chart_errors.cpp
  report/chart_maps.cpp
  report/chart_sketch.cpp
  report/element.cpp
  report/explain.cpp
  report/explain_attention.cpp
  report/file_info.cpp
  report/html.cpp
  report/json.cpp
  report/junit.cpp
  report/layout.cpp
  report/layout_svg.cpp
  report/markup.cpp
  report/peak.cpp
  report/replay.cpp
  report/store.cpp
  report/store_v1.cpp
  report/table.cpp
  report/text.cpp
  report/wording.cpp

  norms/check.cpp
  norms/diagnose.cpp
  norms/explain.cpp
  norms/fit.cpp
  norms/fitted_symptoms.cpp
  norms/forecast.cpp
  norms/generate.cpp
  norms/model.cpp
  norms/problem.cpp
  norms/recipe.cpp
  norms/sample.cpp
  norms/search.cpp
  norms/sketch.cpp
  norms/slack.cpp
  norms/survey.cpp
  norms/suspect_operands.cpp
  norms/suspect_precision.cpp
  norms/suspect_softmax.cpp
  norms/suspect_statistics.cpp
  norms/suspect_terms.cpp
  norms/symptoms.cpp
  norms/truth.cpp

  hunt/attention.cpp
  hunt/elementwise.cpp
  hunt/follow_up.cpp
  hunt/norms.cpp
  hunt/probe/counts.cpp
  hunt/probe/elementwise_probes.cpp
  hunt/probe/evidence.cpp
  hunt/probe/folder.cpp
  hunt/probe/linearity.cpp
  hunt/probe/misread.cpp
  hunt/probe/options.cpp
  hunt/probe/plan.cpp
  hunt/probe/probe_set.cpp
  hunt/probe/product_probes.cpp
  hunt/probe/routes.cpp
  hunt/probe/scales.cpp
  hunt/probe/side.cpp
  hunt/probe/state.cpp
  hunt/probe/text.cpp
  hunt/probe/window.cpp
  hunt/probe/wiring.cpp
  hunt/products.cpp
  hunt/search.cpp
  hunt/shrink.cpp
  hunt/text.cpp

  golden/corpus.cpp
  golden/elementwise_sets.cpp
  golden/product_sets.cpp
)
add_library(lastbit::lastbit ALIAS lastbit)
set_target_properties(lastbit PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(lastbit PUBLIC cxx_std_20)
target_include_directories(lastbit
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lastbit PRIVATE
  fmt::fmt hwy::hwy Threads::Threads ZLIB::ZLIB
  $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# The kernels keep vectors in arrays, which those of SVE and RVV cannot be in. SSSE3 has no rounding instruction.
target_compile_definitions(lastbit PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# These include themselves once for each instruction set.
set_source_files_properties(exact/reference.cpp ops/cast_kernels.cpp kernel/tuned/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(attention/lane_kernels.cpp ops/op_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(sfu/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(find_mpfr.cmake)
find_path(LASTBIT_MPFR_INCLUDE_DIR mpfr.h)
if(NOT TARGET lastbit::mpfr OR NOT LASTBIT_MPFR_INCLUDE_DIR)
  message(FATAL_ERROR "MPFR was not found; on Debian, install libmpfr-dev")
endif()
target_include_directories(lastbit SYSTEM PRIVATE ${LASTBIT_MPFR_INCLUDE_DIR})
target_link_libraries(lastbit PRIVATE lastbit::mpfr)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lastbit)
write_basic_package_version_file(lastbit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS lastbit EXPORT lastbit-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/lastbit TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/NOTICES.txt TYPE DOC)
install(EXPORT lastbit-targets NAMESPACE lastbit:: DESTINATION ${package_dir})
install(FILES lastbit-config.cmake find_mpfr.cmake ${CMAKE_CURRENT_BINARY_DIR}/lastbit-config-version.cmake
  DESTINATION ${package_dir})
