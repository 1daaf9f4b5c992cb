// The runner's own kernels are the examples, in one module.
#include "../../examples/kernels/binary_op.cu"
#include "../../examples/kernels/conv.cu"
#include "../../examples/kernels/gemm.cu"
