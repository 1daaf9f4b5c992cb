// The whole public interface.
#pragma once

#include "lastbit/cast.hpp"
#include "lastbit/check.hpp"
#include "lastbit/error.hpp"
#include "lastbit/format.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/io.hpp"
#include "lastbit/op.hpp"
#include "lastbit/path.hpp"
#include "lastbit/profile.hpp"
#include "lastbit/quantize.hpp"
#include "lastbit/replay.hpp"
#include "lastbit/report.hpp"
#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"
#include "lastbit/unit.hpp"
