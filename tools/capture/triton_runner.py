"""Triton's GEMM, on PyTorch's tensors."""

import triton
from cases import Case
from lbrec import Tensor
from results import Result
from torch_runner import Tensors
from triton_kernel import arithmetic_of, launch_for, matmul
from triton_launch import run_launch


class TritonRunner:
    def __init__(self, device: str = "cuda") -> None:
        self.tensors = Tensors(device)

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        if case.fields["op"] == "launch":
            return run_launch(self.tensors, case, inputs)
        launch, operands = launch_for(case), self.tensors.operands(case, inputs)
        pointers = [operands.get(key) for key in ("a", "b", "scale_a", "scale_b", "bias")]
        numbers = [launch.product.n, launch.product.k, launch.out_scale]
        compiled = []

        def call(out: object) -> None:
            kernel = matmul[launch.grid]
            compiled.append(kernel(*pointers, out, *numbers, **launch.constants, num_warps=launch.warps))

        output, agreed = self.tensors.run_twice(case, call)
        # Triton's interpreter compiles nothing.
        instructions = arithmetic_of(compiled[0].asm["ptx"]) if compiled[0] is not None else {}
        provenance = {"library": f"Triton {triton.__version__}", "algorithm": {"instructions": instructions}}
        return Result(output, agreed, provenance)
