"""`emulate`. Direct calls judge the bits, and PyTorch's own kernels what each operator means."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import lastbit as lb
import pytest


@pytest.fixture(scope="module")
def small(torch):
    import small_models

    return small_models


@pytest.fixture
def settings(torch):
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn
    yield matmul, conv
    torch.set_float32_matmul_precision("highest")
    conv.allow_tf32, matmul.allow_fp16_accumulation = True, False


def listed(run):
    return [(call.module, call.op, call.emulated) for call in run.calls]


@pytest.mark.parametrize("mode", ["enable_grad", "no_grad", "inference_mode"])
@pytest.mark.parametrize("autocast", [False, True])
def test_each_layer_has_the_direct_calls_bits(torch, small, mode, autocast):
    model, tokens = small.decoder(torch.float32 if autocast else torch.bfloat16)
    seen = {}
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(lambda m, args, y: seen.update({m: (args[0].clone(), y.clone())}))
    with (
        getattr(torch, mode)(),
        torch.autocast("cpu", enabled=autocast),
        lb.torch.emulate(arch="h100") as run,
    ):
        model(tokens)
    block = [(".q", "mm"), (".kv", "mm"), ("", "_scaled_dot_product_flash_attention_for_cpu")]
    block += [(".mlp.0", "addmm"), (".mlp.2", "addmm")]
    layers = [(f"layers.{n}{name}", op, True) for n in (0, 1) for name, op in block]
    assert listed(run) == [("rotary", "bmm", True), *layers, ("head", "mm", True)]
    assert run.others["native_layer_norm"] == 2 and "native_layer_norm (2)" in str(run)
    assert len(seen) == 9
    for layer, (x, y) in seen.items():
        bias = None if layer.bias is None else layer.bias.bfloat16()
        direct = lb.gemm(x.bfloat16(), layer.weight.bfloat16().T, bias=bias, arch="h100", out_format="bf16")
        assert small.same_bits(y, direct)


def test_autocast_reaches_the_same_products_under_inference_mode(torch, small):
    x, results = torch.randn(40, 64), []
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), torch.autocast("cpu"), lb.torch.emulate("h100"):
            results.append([torch.einsum("ik,jk->ij", x, x), torch.tensordot(x, x.T, 1), torch.cdist(x, x)])
            results[-1].append(torch.nn.functional.scaled_dot_product_attention(x, x, x[:, :8], scale=0.01))
    assert all(map(small.same_bits, *results))


def operators(torch):
    """Each takes a function that makes a tensor of a shape."""
    F, last = torch.nn.functional, torch.channels_last
    offsets = torch.tensor([8, 8, 24, 32], dtype=torch.int32)
    return {
        "addmm": lambda t: torch.addmm(t(5, 1), t(5, 9), t(9, 7), alpha=2, beta=-3),
        "addmm-beta-0": lambda t: torch.addmm(t(7) * torch.nan, t(5, 9), t(9, 7), beta=0),
        "addmm-in-place": lambda t: t(5, 7).clone().addmm_(t(5, 9), t(9, 7)),
        "baddbmm": lambda t: torch.baddbmm(t(7), t(2, 5, 9), t(2, 9, 7), alpha=0.5),
        "addbmm": lambda t: torch.addbmm(t(7), t(3, 5, 9), t(3, 9, 7), beta=2),
        "mv": lambda t: t(5, 9) @ t(9),
        "addmv": lambda t: torch.addmv(t(5), t(5, 9), t(9), beta=2),
        "dot": lambda t: t(9) @ t(9),
        "broadcast": lambda t: t(2, 1, 5, 9) @ t(3, 9, 7),
        "einsum": lambda t: torch.einsum("bik,jk->bji", t(2, 5, 9), t(7, 9)),
        "conv1d": lambda t: F.conv1d(t(2, 4, 11), t(6, 2, 3), t(6), 2, 1, 2, 2),
        "conv2d": lambda t: F.conv2d(t(2, 4, 9, 8), t(6, 4, 3, 2), t(6), (2, 3), (1, 0)),
        "conv2d-same": lambda t: F.conv2d(t(4, 6, 6), t(4, 1, 3, 3), padding="same", groups=4),
        "conv2d-last": lambda t: F.conv2d(t(2, 4, 6, 6).contiguous(memory_format=last), t(6, 4, 3, 3)),
        "conv3d": lambda t: F.conv3d(t(1, 2, 5, 6, 4), t(3, 2, 2, 3, 1), stride=2),
        "transposed": lambda t: F.conv_transpose2d(t(2, 4, 5, 4), t(4, 3, 3, 2), t(6), 2, 1, (1, 0), 2),
        "transposed-dilated": lambda t: F.conv_transpose1d(t(2, 4, 5), t(4, 3, 3), None, 3, 0, 2, 1, 2),
        "grouped-rows": lambda t: torch._grouped_mm(t(32, 16), t(4, 16, 8), offsets),
        "grouped-columns": lambda t: torch._grouped_mm(t(4, 8, 16), t(16, 32), offsets),
        "grouped-terms": lambda t: torch._grouped_mm(t(8, 32), t(32, 16), offsets),
        "grouped-batch": lambda t: torch._grouped_mm(t(2, 8, 16), t(2, 16, 8)),
    }


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_on_small_integers_every_operator_and_gradient_equals_pytorchs(torch, dtype):
    def outcome(function, context):
        torch.manual_seed(0)
        leaves = []

        def make(*shape):
            leaves.append(torch.randint(-2, 3, shape).to(getattr(torch, dtype)).requires_grad_())
            return leaves[-1]

        with context as run:
            output = function(make)
            output.backward(torch.randint(-2, 3, output.shape).to(output.dtype))
        return run, output, [leaf.grad for leaf in leaves]

    for name, function in operators(torch).items():
        _, want, want_grads = outcome(function, contextlib.nullcontext())
        run, got, grads = outcome(function, lb.torch.emulate("a100"))
        assert all(call.emulated for call in run.calls), f"{name}: {run}"
        assert {call.backward for call in run.calls} == {False, True} or name == "dot", name
        torch.testing.assert_close(
            [got, *grads], [want, *want_grads], rtol=0, atol=0, equal_nan=True, msg=name
        )
        assert got.stride() == want.stride(), name


def test_every_operator_that_has_a_model_is_watched(torch):
    from lastbit._torch_lowering import _LOWERINGS
    from lastbit._torch_watch import _classify

    for name in _LOWERINGS:
        assert _classify(getattr(torch.ops.aten, name).default) == ("product", name)


def test_baddbmm_has_the_direct_calls_bits(torch, small):
    a, b, c = torch.randn(3, 2, 64, 64).half()
    with lb.torch.emulate("v100"):
        d = torch.baddbmm(c, a, b, alpha=0.3, beta=0.7)
    assert small.same_bits(d, lb.gemm(a, b, c=c, alpha=0.3, beta=0.7, arch="v100", out_format="f16"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_traced_model_has_the_same_bits(torch, small):
    model, x = small.conv_net()
    traced = torch.jit.trace(model, x, check_trace=False)
    with torch.no_grad(), lb.torch.emulate("h100"):
        assert small.same_bits(traced(x), model(x))


def test_gradients_have_the_direct_calls_bits_and_their_modules(torch, small):
    model, x = small.conv_net(torch.bfloat16)
    kept = {}
    model.stem.register_forward_hook(lambda m, args, y: kept.update(y=y) or y.retain_grad())
    with lb.torch.emulate("a100") as run:
        model(x.requires_grad_()).square().sum().backward()
    backward = [(call.module, call.keywords.get("direction")) for call in run.calls if call.backward]
    gradients = [(name, direction) for name in ("body.0", "stem") for direction in ("dgrad", "wgrad")]
    assert backward == [("head", None), ("head", None), *gradients]
    common = {"arch": "a100", "stride": 2, "pad": 2, "out_format": "bf16"}
    w, dy = model.stem.weight, kept["y"].grad
    assert small.same_bits(kept["y"], lb.conv(x, w, **common) + model.stem.bias[:, None, None])
    assert small.same_bits(x.grad, lb.conv(dy, w, direction="dgrad", size=16, **common))
    assert small.same_bits(w.grad, lb.conv(x, dy, direction="wgrad", size=5, **common))


def test_tf32_follows_pytorchs_settings(torch, small, settings):
    matmul, cudnn = settings
    a, x, w = torch.randn(32, 32), torch.randn(1, 8, 6, 6), torch.randn(8, 8, 3, 3)

    def gives(arch, product, convolution):
        with lb.torch.emulate(arch):
            d, y = a @ a, torch.conv2d(x, w)
        direct = lb.gemm(a, a, arch=arch, **product), lb.conv(x, w, arch=arch, **convolution)
        return small.same_bits(d, direct[0]) and small.same_bits(y, direct[1])

    scalar = {"instruction": "fma"}
    assert gives("a100", scalar, {"tf32": "rna"}) and not gives("a100", scalar, scalar)
    matmul.allow_tf32, cudnn.allow_tf32 = True, False
    assert gives("h100", {"tf32": "rne"}, scalar) and gives("v100", scalar, scalar)
    assert gives("mi300x", {"format": "tf32"}, {})
    matmul.allow_fp16_accumulation = True
    with lb.torch.emulate("rtx4090"):
        d = a.half() @ a.half()
    assert small.same_bits(d, lb.gemm(a.half(), a.half(), arch="rtx4090", acc_format="f16"))


def test_narrow_products_have_the_direct_calls_bits(torch, small):
    F = torch.nn.functional
    a, w = torch.randn(32, 256).to(torch.float8_e4m3fn), torch.randn(2, 16, 256).to(torch.float8_e4m3fn)
    rows, columns, integers = (
        torch.rand(32, 1),
        torch.rand(2, 1, 16),
        torch.randint(-128, 128, (32, 32)).char(),
    )
    by_row = F.ScalingType.RowWise
    with lb.torch.emulate("h100") as run:
        first = torch._scaled_mm(a, w[0].T, rows, columns[0], out_dtype=torch.bfloat16)
        second = F.scaled_mm(a, w[0].T, rows, by_row, columns[0], by_row)
        offsets = torch.tensor([16, 32], dtype=torch.int32)
        grouped = torch._scaled_grouped_mm(a, w.mT, rows[:, 0], columns[:, 0], offsets)
        newer = F.scaled_grouped_mm(a, w.mT, rows[:, 0], by_row, columns[:, 0], by_row, offs=offsets)
        product = torch._int_mm(integers, integers)
        wide = torch.mm(a.half(), w[0].T.half(), out_dtype=torch.float32, out=torch.empty(0))
    assert len(run.calls) == 8 and all(call.emulated for call in run.calls)
    assert small.same_bits(newer, grouped)

    def direct(part, group):
        return lb.scaled_mm(a[part], w[group].T, rows[part], columns[group], out_dtype="bf16", arch="h100")

    assert small.same_bits(first, direct(slice(None), 0)) and small.same_bits(first, second)
    assert small.same_bits(grouped, torch.cat([direct(slice(16), 0), direct(slice(16, 32), 1)]))
    assert small.same_bits(product, integers.int() @ integers.int())
    assert small.same_bits(wide, lb.gemm(a.half(), w[0].T.half(), arch="h100"))


@pytest.mark.parametrize("tiled", [(False, False), (False, True), (True, False)])
def test_scales_by_blocks_of_128_reach_their_own_terms(torch, tiled):
    """Small integers and powers of two make every order exact."""
    F = torch.nn.functional
    torch.manual_seed(0)
    operands, scales, true = [], [], []
    for lines, is_tiled in zip((256, 384), tiled, strict=True):
        x, scale = torch.randint(-2, 3, (lines, 256)).float(), 2.0 ** torch.randint(-2, 3, (lines, 2))
        if is_tiled:
            scales += [F.pad(scale[::128], (0, 2)).T, F.ScalingType.BlockWise128x128]
            scale = scale[::128].repeat_interleave(128, 0)
        else:
            scales += [scale.T.contiguous().T, F.ScalingType.BlockWise1x128]
        operands.append(x.to(torch.float8_e4m3fn))
        true.append(x * scale.repeat_interleave(128, 1))

    def work():
        return F.scaled_mm(operands[0], operands[1].T, *scales, output_dtype=torch.float32)

    with lb.torch.emulate("h100"):
        trace = lb.torch.record(work)
    assert torch.equal(trace.output, true[0] @ true[1].T)
    assert lb.torch.check(trace, "h100").verdict == "exact"


def test_nvfp4s_tensor_scales_multiply_the_product(torch):
    F = torch.nn.functional
    x = torch.randint(256, (128, 64), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    blocks, swizzle = torch.rand(128 * 8).to(torch.float8_e4m3fn), F.SwizzleType.SWIZZLE_32_4_4
    recipe = [F.ScalingType.BlockWise1x16, F.ScalingType.TensorWise]
    first, second = ([blocks, torch.tensor([factor])] for factor in (8.0, 0.5))
    with lb.torch.emulate("b200"):
        both = F.scaled_mm(x, x.T, first, recipe, second, recipe, swizzle, swizzle)
        assert torch.equal(both, 4 * torch._scaled_mm(x, x.T, blocks, blocks, out_dtype=torch.bfloat16))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("arch", "dtype"), [("a100", "bfloat16"), ("a100", "float32"), ("mi300x", "float16")]
)
def test_attention_is_a_known_order_or_the_math_back_end(torch, small, arch, dtype, masked):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, h, n, 32).to(getattr(torch, dtype)) for h, n in ((4, 20), (2, 33), (2, 33)))
    mask = (torch.rand(2, 1, 20, 33) < 0.7) & (torch.arange(20) != 3)[:, None]  # Row 3 sees no key.
    options = {"attn_mask": mask} if masked else {"is_causal": True, "scale": 0.3}

    def attend():
        leaves = [x.clone().requires_grad_() for x in (q, k, v)]
        output = torch.nn.functional.scaled_dot_product_attention(*leaves, enable_gqa=True, **options)
        return output, torch.autograd.grad(output.square().sum(), leaves)

    with lb.torch.emulate(arch) as run:
        got, grads = attend()
    *forward, backward = run.calls
    assert "backward" in backward.op and not backward.emulated and "not emulated" in str(run)
    torch.testing.assert_close((got, grads), attend(), rtol=0.05, atol=0.1 if dtype == "bfloat16" else 0.01)
    if dtype == "bfloat16":
        added = torch.zeros(mask.shape, dtype=q.dtype).masked_fill(~mask, -torch.inf)
        flash = {"kernel": "torch-flash", "causal": "top-left", "softmax_scale": 0.3}
        want = lb.attention(
            q, k, v, arch=arch, **({"kernel": "torch-efficient", "mask": added} if masked else flash)
        )
    else:
        assert ["math back end" in call.note for call in forward] == [True, True]
        with lb.torch.emulate(arch), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            want = attend()[0]
    assert small.same_bits(got, want)


def test_what_has_no_model_is_listed_and_runs_on_the_cpu(torch, small):
    @torch.library.custom_op("vendor::square", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return x @ x

    x, lstm = torch.randn(16, 16), torch.nn.LSTM(16, 16)
    one, narrow = torch.tensor(1.0), x.to(torch.float8_e4m3fn)

    def work():
        scaled = torch._scaled_mm(narrow, narrow.T, one, one, out_dtype=torch.float32)
        return square(x), lstm(x)[0], x.long() @ x.long(), x.to_sparse() @ x, scaled

    with lb.torch.emulate("a100") as run:
        results = work()
        assert (x.to("meta") @ x.to("meta")).is_meta and (x[:, :0] @ x[:0]).eq(0).all()
    assert len(run.calls) == 6 and not any(call.emulated for call in run.calls)
    assert "no modelled unit for e4m3" in run.calls[0].note and run.calls[1].op == "vendor.square"
    assert all(map(small.same_bits, results, work()))


def test_a_unit_without_a_model_is_not_taken_for_a_missing_one(torch):
    x = torch.ones(4, 4).bfloat16()
    for arch, instruction in (("v100", "fma"), ("gfx950", None)):
        with lb.torch.emulate(arch) as run:
            x @ x
        assert (run.calls[0].emulated, run.calls[0].keywords.get("instruction")) == (
            bool(instruction),
            instruction,
        )


def test_the_fast_path_of_a_transformer_hides_nothing(torch):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).bfloat16().eval()
    with torch.inference_mode(), lb.torch.emulate("h100") as run:
        layer(torch.randn(1, 5, 16).bfloat16())
    assert [call.module for call in run.calls if call.emulated] == ["self_attn"] * 3 + ["linear1", "linear2"]
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_quantised_weight_shows_its_product(torch, optional):
    quantization = optional("torchao.quantization")
    model = torch.nn.Sequential(torch.nn.Linear(64, 32, bias=False)).bfloat16()
    quantization.quantize_(model, quantization.Int8DynamicActivationInt8WeightConfig())
    with torch.no_grad(), lb.torch.emulate("a100") as run:
        model(torch.randn(32, 64).bfloat16())
    assert [(call.module, call.emulated) for call in run.calls] == [("0", True)], run


def test_modules_keep_their_names(torch, small):
    from torch.utils.checkpoint import checkpoint

    model, tokens = small.decoder()
    with lb.torch.emulate("h100", model=model, modules="layers.*.mlp") as run:
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            model.head(torch.ones(2, 3).bfloat16())
        checkpoint(model.layers[1].mlp, model.embed(tokens), use_reentrant=False).sum().backward()
        model.head(model.embed(tokens))
    first, second = "layers.1.mlp.0", "layers.1.mlp.2"
    assert [call.module for call in run.calls if call.backward] == [second, second, first, first]
    assert listed(run)[-1] == ("head", "mm", False)


def test_a_method_that_runs_a_models_parts_names_them_from_the_model(torch, small):
    class Generator(small.Decoder):
        def generate(self, tokens):
            return self.head(self.layers[1].mlp(self.embed(tokens)))

    with lb.torch.emulate("h100") as run:
        Generator().generate(torch.randint(96, (1, 4)))
    assert [call.module for call in run.calls] == ["layers.1.mlp.0", "layers.1.mlp.2", "head"]


def test_gradients_that_a_module_takes_belong_to_the_layers_that_they_pass(torch):
    class Force(torch.nn.Sequential):
        def forward(self, x):
            return torch.autograd.grad(super().forward(x).sum(), x)[0]

    model = torch.nn.Sequential(Force(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1)))
    with lb.torch.emulate("h100") as run:
        model(torch.randn(4, 8, requires_grad=True))
    want = [("0.0", False), ("0.1", False), ("0.1", True), ("0.0", True)]
    assert [(call.module, call.backward) for call in run.calls] == want


def test_a_layer_whose_product_is_not_seen_is_listed(torch):
    class Extension(torch.nn.Linear):
        def forward(self, x):
            return torch.from_numpy(x.numpy() @ self.weight.detach().numpy().T)

    model, x = torch.nn.Sequential(Extension(8, 8), torch.nn.Linear(8, 8)), torch.randn(4, 8)
    with ThreadPoolExecutor(1) as pool, lb.torch.emulate("h100", model=model) as run:
        model(x)
        pool.submit(model[1], x).result()
        pool.submit(torch.nn.Linear(8, 8), x).result()  # Another thread's own model is none of our business.
    assert listed(run) == [("0", "Extension", False), ("1", "addmm", True), ("1", "Linear", False)]
    assert "bypasses" in run.calls[0].note and "another thread" in run.calls[2].note
    assert [call.module for call in lb.torch.check(lb.torch.record(model, x), "h100").unjudged] == ["0"]


def test_threads_emulate_side_by_side(torch, small):
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def work(arch, start, started, end):
        model, tokens = models[arch]
        assert start.wait(60)
        with lb.torch.emulate(arch) as run:
            started.set()
            assert end.wait(60) and not torch.backends.mha.get_fastpath_enabled()
            model(tokens)
        first_out.set()
        return listed(run)

    models, now = {arch: small.decoder() for arch in ("a100", "h100")}, threading.Event()
    now.set()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(work, "a100", now, first_in, second_in)
        second = pool.submit(work, "h100", first_in, second_in, first_out)
    assert first.result() == second.result() and len(first.result()) == 12
    assert torch.backends.mha.get_fastpath_enabled()


def test_bad_input_is_refused(torch):
    x = torch.ones(4, 4)
    with pytest.raises(lb.InputError, match="unknown architecture"), lb.torch.emulate("h1000"):
        pass
    with pytest.raises(lb.InputError, match="split"), lb.torch.emulate("h100", gemm={"split_k": -1}):
        x @ x
    bad_calls = [
        lambda: x @ x.half(),
        lambda: torch.bmm(x[None], x.expand(2, 4, 4)),
        lambda: torch.addmm(torch.ones(3), x, x),
        lambda: torch.mm(x, x, out=x.double()),
        lambda: torch.conv1d(x[None], torch.ones(2, 3, 1)),
        lambda: torch.conv1d(x[None], torch.ones(2, 4, 9)),
    ]
    with lb.torch.emulate("h100") as run:
        for call in bad_calls:
            with pytest.raises(RuntimeError):
                call()
    assert run.calls == [] and not torch.nn.modules.module._global_forward_hooks
