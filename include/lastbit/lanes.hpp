// One kernel source for two machines: nvcc compiles it for the GPU, and any other compiler for the emulator.
// Include it in place of cuda_runtime.h, cuda_fp16.h, cuda_bf16.h and mma.h. See docs/kernels.md.
//
// lastbit.hpp leaves this header out, since it defines CUDA's macros and global names.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#else
#include "lastbit/lanes/functions.hpp"
#include "lastbit/lanes/halves.hpp"
#include "lastbit/lanes/intrinsics.hpp"
#include "lastbit/lanes/threads.hpp"
#include "lastbit/lanes/wmma.hpp"

// They are in a namespace so that a program can also link objects that use the vendor's own types.
using namespace lastbit::builtins;
#endif

#include "lastbit/lanes/launch.hpp"
#include "lastbit/lanes/ptx.hpp"

/// For `#if`, around code that older architectures cannot compile. It is true for the emulator, whose
/// architecture is chosen at the launch.
#ifdef __CUDA_ARCH__
#define LASTBIT_HAS_SM(sm) (__CUDA_ARCH__ >= 10 * (sm))
#else
#define LASTBIT_HAS_SM(sm) 1
#endif
