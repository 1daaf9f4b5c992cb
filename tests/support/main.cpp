#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // Seeded, so that a run can be repeated. Set RC_PARAMS to search elsewhere, or for longer.
  setenv("RC_PARAMS", "seed=1 max_success=200", /*overwrite=*/0);  // NOLINT(concurrency-mt-unsafe)
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
