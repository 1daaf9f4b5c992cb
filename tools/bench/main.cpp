#include <benchmark/benchmark.h>
#include <cblas.h>
#include <hwy/targets.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <limits>

#include "bench.hpp"

namespace lastbit::bench {
namespace {

// Processor time leaves out what other programs took from one thread. For several, the clock's is the less.
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t first_tick = std::clock();
  work();
  return std::min(static_cast<double>(std::clock() - first_tick) / CLOCKS_PER_SEC,
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

}  // namespace

void add_ratio(const std::string& name, const Setup& subject, const Setup& baseline) {
  const auto measure = [subject, baseline](benchmark::State& state) {
    const Work subject_work = subject();
    const Work baseline_work = baseline();
    double best_subject = std::numeric_limits<double>::infinity();
    double best_baseline = best_subject;
    while (state.KeepRunning()) {
      double spent = 0;
      for (int turn = 0; turn < 3 || spent < 3; ++turn) {
        const double baseline_time = seconds_for(baseline_work);
        const double subject_time = seconds_for(subject_work);
        best_baseline = std::min(best_baseline, baseline_time);
        best_subject = std::min(best_subject, subject_time);
        spent += baseline_time + subject_time;
      }
      state.SetIterationTime(best_subject);
    }
    state.counters["ratio"] = best_subject / best_baseline;
  };
  benchmark::RegisterBenchmark(name.c_str(), measure)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

}  // namespace lastbit::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  openblas_set_num_threads(1);
  // An old OpenBLAS falls back to slow kernels on a processor that it does not know, which would flatter us.
  benchmark::AddCustomContext("OpenBLAS", openblas_get_config());
  benchmark::AddCustomContext("Best vectors", hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
  lastbit::bench::add_cast_benchmarks();
  lastbit::bench::add_gemm_benchmarks();
  lastbit::bench::add_attention_benchmarks();
  lastbit::bench::add_diagnosis_benchmarks();
  lastbit::bench::add_search_benchmarks();
  lastbit::bench::add_lanes_benchmarks();
  lastbit::bench::add_unit_benchmarks();
  lastbit::bench::add_kernel_benchmarks();
  lastbit::bench::add_op_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
