"""Kernels that the first release misjudged, each with the right verdict. All outputs are emulated."""

import re

import lastbit
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": bfloat16, "e4m3": float8_e4m3fn}


def normal(format, m, n, k, seed=0):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape, "f4").astype(DTYPES[format]) for shape in ((m, k), (k, n))]


def positive_fp8():
    random = np.random.default_rng(0)
    return [random.random(shape, "f4").astype(float8_e4m3fn) for shape in ((64, 4096), (4096, 64))]


def layer(m, n, k, seed=0):
    """Activations and weights, in f32."""
    random = np.random.default_rng(seed)
    return random.standard_normal((m, k), "f4"), random.standard_normal((k, n), "f4") / 32


def bf16_layer(m, n, k, seed=0):
    return [x.astype(bfloat16) for x in layer(m, n, k, seed)]


def noise(*shape):
    return np.random.default_rng(99).standard_normal(shape, "f4")


def row_and_column_scales(m, n):
    random = np.random.default_rng(98)
    return {"scale_a": 0.5 + random.random((m, 1), "f4"), "scale_b": 0.5 + random.random((1, n), "f4")}


def in_bf16(x):
    return x.astype(bfloat16).astype("f4")


def true_product(a, b):
    return a.astype("f8") @ b.astype("f8")


def gemm(a, b, **options):
    return lastbit.gemm(a, b, **{"arch": "h100", "out_format": "bf16"} | options)


def check(a, b, got, **options):
    return lastbit.check_gemm(a, b, got, **{"arch": "h100"} | options)


def shuffled(a, b, **options):
    """A legal order that no search can find."""
    ks = np.random.default_rng(97).permutation(np.arange(len(b)).reshape(-1, 64)).ravel()
    return gemm(a[:, ks], b[ks], **options)


def rotated_sums(a, b):
    """Promoted f32 sums, for which each tile of 16 columns starts at another k, inside a promoted chain."""
    tiles = [
        gemm(np.roll(a, 10 * j, 1), np.roll(b[:, j : j + 16], 10 * j, 0), promote_every=128, out_format="f32")
        for j in range(0, b.shape[1], 16)
    ]
    return np.hstack(tiles)


def schedule(report):
    return report.to_dict()["schedule"]


def ratio(report):
    assert report.error_ratio == report.to_dict()["accuracy"]["ratio"]
    return report.error_ratio


def true_ratio(got, golden, truth):
    return np.linalg.norm(got.astype("f8") - truth) / np.linalg.norm(golden.astype("f8") - truth)


def confirmed(report):
    return [cause["id"] for cause in report.to_dict()["causes"] if cause["confirmed"]]


def promotion_warnings(report):
    return [warning for warning in report.warnings if "promot" in warning.lower()]


def assert_exact_under(report, flags):
    assert report.verdict == "exact", report
    assert flags in schedule(report)["flags"]
    assert not report.causes


def assert_passes(report):
    assert report.verdict != "wrong", report
    assert not confirmed(report), report


def assert_wrong(report, cause):
    assert report.verdict == "wrong", report
    assert [cause.id for cause in report.causes[:1]] == [cause], report


def assert_lost_promotion(report):
    assert_wrong(report, "narrow-accumulator")
    assert "promot" in report.causes[0].message.lower()


class TestFp8Faults:
    @pytest.mark.parametrize("arch", ["h100", "sm89"])
    @pytest.mark.parametrize("diagnose", [True, False])
    @pytest.mark.parametrize("fault", ["10% high", "random errors of up to 15%"])
    def test_a_large_error_is_wrong(self, fault, diagnose, arch):
        a, b = positive_fp8()
        truth = true_product(a, b)
        factor = 1.1 if fault == "10% high" else np.random.default_rng(1).uniform(0.85, 1.15, truth.shape)
        got = lastbit.cast(factor * truth, "bf16")
        report = check(a, b, got, arch=arch, kernel="cublaslt", diagnose=diagnose)
        assert report.verdict == "wrong", report
        golden = gemm(a, b, arch=arch, kernel="cublaslt")
        assert ratio(report) == pytest.approx(true_ratio(got, golden, truth), rel=0.1)

    @pytest.mark.parametrize("stated", [{"kernel": "cublaslt"}, {"promote_every": 128}])
    def test_losing_a_stated_promotion_is_wrong(self, stated):
        a, b = positive_fp8()
        report = check(a, b, gemm(a, b), **stated)
        assert_lost_promotion(report)
        assert ratio(report) == pytest.approx(35, rel=0.15)

    def test_a_doubled_bias_of_two_percent_is_wrong(self):
        a, b = positive_fp8()
        bias = (20 * noise(64)).astype(bfloat16)
        got = gemm(a, b, kernel="cublaslt", bias=bias + bias)
        assert_wrong(check(a, b, got, kernel="cublaslt", bias=bias), "bias")

    @pytest.mark.parametrize("out", ["f32", "bf16"])
    def test_scales_rounded_to_bf16_are_wrong(self, out):
        a, b = normal("e4m3", 64, 64, 1024)
        scales = row_and_column_scales(64, 64)
        rounded = {name: in_bf16(scale) for name, scale in scales.items()}
        got = gemm(a, b, kernel="cublaslt", out_format=out, **rounded)
        assert_wrong(check(a, b, got, kernel="cublaslt", **scales), "rounded-scales")

    @pytest.mark.parametrize("fault", ["none", "0.5% high", "bf16 scales", "truncating cast"])
    @pytest.mark.parametrize("stated", [{"kernel": "cublaslt"}, {}])
    def test_a_small_fault_shows_through_an_unknown_order(self, stated, fault):
        a, b = normal("e4m3", 64, 64, 1024)
        scales = row_and_column_scales(64, 64)
        sums, (rows, columns) = rotated_sums(a, b), scales.values()
        got = {
            "none": sums * (rows * columns),
            "0.5% high": sums * (np.float32(1.005) * rows * columns),
            "bf16 scales": lastbit.cast(sums * (in_bf16(rows) * in_bf16(columns)), "bf16"),
            "truncating cast": lastbit.cast(sums * (rows * columns), "bf16", round="rz"),
        }[fault]
        report = check(a, b, got, **stated, **scales)
        assert report.verdict == ("plausible" if fault == "none" else "wrong"), report

    def test_an_unstated_lack_of_promotion_is_exact_with_a_warning_of_its_cost(self):
        a, b = positive_fp8()
        report = check(a, b, gemm(a, b))
        assert report.verdict == "exact"
        (warning,) = promotion_warnings(report)
        assert re.search(r"\d ?(%|times)", warning)

    def test_a_promoted_or_a_wide_sum_gets_no_such_warning(self):
        a, b = positive_fp8()
        assert not promotion_warnings(check(a, b, gemm(a, b, promote_every=128)))
        assert not promotion_warnings(check(a, b, gemm(a, b, arch="sm120"), arch="sm120"))


class TestQuantizedLayer:
    @pytest.fixture
    def problem(self):
        x, w = layer(16, 128, 14336)
        return lastbit.quantize(x, "fp8-row"), lastbit.quantize(w.T, "fp8-row"), w[0].astype(bfloat16)

    def test_an_unstated_lack_of_promotion_gets_a_warning(self, problem):
        a, b, _ = problem
        report = check(a, b, gemm(a, b, transpose_b=True), transpose_b=True)
        assert report.verdict == "exact"
        assert promotion_warnings(report)

    def test_losing_the_librarys_promotion_is_wrong(self, problem):
        a, b, _ = problem
        report = check(a, b, gemm(a, b, transpose_b=True), transpose_b=True, kernel="scaled-mm")
        assert_lost_promotion(report)
        assert ratio(report) == pytest.approx(2.0, rel=0.15)

    def test_a_doubled_bias_is_wrong(self, problem):
        a, b, bias = problem
        options = {"transpose_b": True, "kernel": "scaled-mm"}
        report = check(a, b, gemm(a, b, bias=bias + bias, **options), bias=bias, **options)
        assert_wrong(report, "bias")
        assert ratio(report) == pytest.approx(5.1, rel=0.15)

    def test_scales_rounded_to_bf16_are_wrong(self, problem):
        a, b, _ = problem
        got = gemm(
            a.elements,
            b.elements.T,
            scale_a=in_bf16(a.scales),
            scale_b=in_bf16(b.scales).T,
            kernel="scaled-mm",
        )
        report = check(a, b, got, transpose_b=True, kernel="scaled-mm")
        assert_wrong(report, "rounded-scales")
        assert ratio(report) == pytest.approx(1.7, rel=0.15)


def cast_then_bias(run):
    a, b = normal("bf16", 64, 64, 768)
    bias = noise(64).astype(bfloat16)
    return a, b, run(a, b) + bias, {"bias": bias}


def c_first(run):
    a, b = normal("bf16", 64, 64, 768)
    c = 3000 * noise(64, 64)
    return a, b, run(a, b, acc_init=c, out_format="f32"), {"c": c}


def bias_first(run):
    a, b = normal("bf16", 64, 64, 768)
    bias = 3000 * noise(64)
    return a, b, run(a, b, acc_init=np.tile(bias, (64, 1)), out_format="f32"), {"bias": bias}


def saturating(run):
    a, b = normal("e4m3", 64, 64, 768)
    return a, b, run(a, b, alpha=8, out_format="e4m3", out_overflow="saturate"), {"alpha": 8}


def int8_scaled_by_columns_first():
    x, w = layer(32, 128, 1536)
    a, b, rows, columns = (x * 30).astype("i1"), (w * 900).astype("i1"), abs(x[:, :1]), abs(w[:1])
    got = rows * (columns * (a.astype(int) @ b).astype("f4"))
    return a, b, got, {"scale_a": rows, "scale_b": columns}


class TestOpenChoices:
    @pytest.mark.parametrize(
        ("kernel", "flags"),
        [
            (cast_then_bias, "--epilogue cast-then-bias"),
            (c_first, "--epilogue c-first"),
            (bias_first, "--epilogue bias-first"),
            (saturating, "--out-overflow saturate"),
        ],
    )
    def test_a_legal_choice_is_found_and_named(self, kernel, flags):
        a, b, got, options = kernel(gemm)
        assert_exact_under(check(a, b, got, **options), flags)

    @pytest.mark.parametrize("kernel", [cast_then_bias, c_first, bias_first, saturating])
    def test_a_legal_choice_passes_on_top_of_an_unknown_order(self, kernel):
        a, b, got, options = kernel(shuffled)
        assert_passes(check(a, b, got, **options))

    @pytest.mark.parametrize(
        ("kernel", "stated"),
        [
            (cast_then_bias, {"epilogue": "fma-alpha"}),
            (c_first, {"epilogue": "fma-alpha"}),
            (bias_first, {"epilogue": "fma-alpha"}),
            (saturating, {"out_overflow": "nonfinite"}),
        ],
    )
    def test_a_stated_choice_binds(self, kernel, stated):
        a, b, got, options = kernel(gemm)
        assert check(a, b, got, **options, **stated).verdict == "wrong"

    @pytest.mark.parametrize("format", ["bf16", "f16"])
    def test_a_layer_may_add_its_bias_after_the_cast(self, format):
        a, b = (x.astype(DTYPES[format]) for x in layer(16, 256, 768))
        bias = b[0] * DTYPES[format](8)
        got = gemm(a, b, out_format=format) + bias
        assert_exact_under(check(a, b, got, bias=bias), "--epilogue cast-then-bias")

    def test_the_field_case_of_a_bias_after_the_cast_is_exact(self, published):
        case = np.load(published.parent / "field-cases" / "correct-cast-then-bias.npz")
        report = check(case["a"], case["b"], case["got"], format="bf16", out_format="bf16", bias=case["bias"])
        assert_exact_under(report, "--epilogue cast-then-bias")

    def test_the_order_of_an_integer_kernels_scales_is_found(self):
        a, b, got, scales = int8_scaled_by_columns_first()
        assert_exact_under(check(a, b, got, **scales), "--scale-order b-first")

    def test_a_stated_order_of_scales_binds_and_blames_no_cast(self):
        a, b, got, scales = int8_scaled_by_columns_first()
        report = check(a, b, got, scale_order="together", **scales)
        assert report.verdict == "plausible"
        assert [(cause.id, cause.flags) for cause in report.causes] == [
            ("other-schedule", "--scale-order b-first")
        ]


class TestChance:
    @pytest.mark.parametrize("seed", range(4))
    def test_an_f32_product_is_not_blamed_on_another_gpu(self, seed):
        a, b = normal("e4m3", 64, 64, 1024, seed)
        report = check(a, b, lastbit.cast(a.astype("f4") @ b.astype("f4"), "bf16"), arch="sm89")
        assert report.verdict != "wrong"
        assert not report.causes, report

    def test_two_differing_elements_do_not_point_to_another_gpu(self):
        a, b = bf16_layer(64, 128, 1536)
        report = check(a, b, gemm(a, b, arch="a100"))
        assert report.verdict != "wrong"
        assert not report.causes, report

    def test_a_doubled_bias_with_a_few_large_entries_is_no_bad_region(self):
        a, b = bf16_layer(16, 256, 768)
        bias = (noise(256) * np.where(noise(256)[::-1] > 0.7, 1, 1e-4)).astype(bfloat16)
        report = check(a, b, shuffled(a, b, bias=bias + bias), bias=bias)
        assert_wrong(report, "bias")
        assert "bad-region" not in [cause.id for cause in report.causes]

    @pytest.mark.parametrize("seed", [0, 2, 5])
    def test_the_best_possible_output_passes_and_names_no_schedule(self, seed):
        a, b = bf16_layer(16, 576, 1536, seed)
        got = lastbit.cast(true_product(a, b), "bf16")
        report = lastbit.testing.assert_gemm(a, b, got, arch="h100", accept="plausible")
        assert not schedule(report)["found"], report
        assert not report.causes
        assert ratio(report) == pytest.approx(1, abs=0.01)

    @pytest.mark.parametrize(("seed", "split_k"), [(0, 8), (5, 24)])
    def test_a_schedule_that_fits_by_chance_is_undetermined(self, seed, split_k):
        a, b = bf16_layer(16, 576, 1536, seed)
        got = lastbit.cast(true_product(a, b), "bf16")
        assert got.tobytes() == gemm(a, b, split_k=split_k).tobytes()
        assert schedule(check(a, b, got))["undetermined"]

    def test_a_schedule_that_an_f32_output_shows_is_named(self):
        a, b = bf16_layer(16, 576, 1536)
        report = check(a, b, gemm(a, b, split_k=8, out_format="f32"))
        assert_exact_under(report, "--split-k 8")
        assert schedule(report)["found"]
        assert not schedule(report)["undetermined"]

    @pytest.mark.parametrize("kernel", ["matrix unit", "scalar", "f64"])
    def test_a_16_bit_output_of_an_unknown_order_names_no_schedule(self, kernel):
        for seed in range(8):
            a, b = normal("bf16", 32, 64, 1024, seed)
            got = {
                "matrix unit": shuffled(a, b, split_k=5),
                "scalar": shuffled(a, b, instruction="fma"),
                "f64": lastbit.cast(true_product(a, b), "bf16"),
            }[kernel]
            report = check(a, b, got)
            assert_passes(report)
            assert not schedule(report)["found"], report


def test_the_flags_found_for_a_block_scaled_unit_give_the_output():
    a, b = normal("e4m3", 48, 32, 576)
    exponents = np.random.default_rng(1).integers(120, 134, (80, 18), "u1")
    options = {
        "arch": "sm120",
        "scale_a": exponents[:48],
        "scale_b": exponents[48:].T,
        "scale_format": "e8m0",
    }
    got = lastbit.gemm(a, b, split_k=5, **options)
    assert schedule(lastbit.check_gemm(a, b, got, **options))["flags"] == "--split-k 5"


def test_f32_sums_in_slices_are_not_taken_for_another_gpu():
    a, b = normal("e4m3", 64, 64, 14336)
    got = lastbit.gemm(a, b, arch="sm89", instruction="fma", widen="f32", split_k=32)
    assert_passes(lastbit.check_gemm(a, b, got, arch="sm89"))


def test_a_triton_kernel_may_keep_the_precision_of_f32():
    a, b = normal("f32", 16, 16, 128)
    assert_passes(check(a, b, gemm(a, b, instruction="fma"), kernel="triton"))


class TestWording:
    @pytest.fixture
    def plausible(self):
        a, b = bf16_layer(64, 64, 1536)
        pieces = [gemm(a[:, ks], b[ks], out_format="f32") for ks in np.split(np.arange(1536), [192, 1024])]
        report = check(a, b, pieces[2] + pieces[0] + pieces[1])
        assert report.verdict == "plausible"
        return report

    @pytest.fixture
    def wrong(self):
        a, b = bf16_layer(64, 64, 1536)
        return check(a, b, lastbit.cast(1.1 * true_product(a, b), "bf16"))

    @pytest.mark.parametrize("verdict", ["plausible", "wrong"])
    def test_a_report_leads_with_the_verdict_and_the_error_ratio(self, verdict, request):
        report = request.getfixturevalue(verdict)
        lines = str(report).splitlines()
        assert lines[0].startswith(verdict)
        assert "ULP" not in lines[0]
        numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", " ".join(lines[:3]))]
        assert pytest.approx(ratio(report), rel=0.1) in numbers

    def test_the_instructions_k_is_not_given_as_the_problems(self, plausible):
        assert "chain of K = 16" not in str(plausible)

    def test_the_word_exact_is_kept_for_the_verdict(self, plausible):
        assert "exact value" not in str(plausible)

    def test_a_report_speaks_of_no_schedule_that_was_not_stated(self, plausible):
        assert "this schedule" not in str(plausible)


def first_cause(report):
    cause = report.to_dict()["causes"][0]
    return cause["id"], cause["message"]


class TestALinearLayerWithAnUnknownOrder:
    @pytest.fixture(scope="class")
    def problem(self):
        a, b = bf16_layer(64, 96, 1024)
        return a, b, shuffled(a, b, out_format="f32"), noise(96).astype(bfloat16)

    @pytest.mark.parametrize("out", ["bf16", "f32"])
    @pytest.mark.parametrize(
        ("times", "cause", "words"),
        [
            (0, "wrong-epilogue", "bias is not added"),
            (2, "bias", "twice"),
            (3, "bias", " 3 times"),
            (16, "bias", " 16 times"),
        ],
    )
    def test_a_bias_that_is_not_added_once_is_no_factor_of_the_result(
        self, problem, out, times, cause, words
    ):
        a, b, sums, bias = problem
        report = check(a, b, (sums + times * bias.astype("f4")).astype(DTYPES[out]), bias=bias)
        assert report.verdict == "wrong"
        assert first_cause(report)[0] == cause, report
        assert words in first_cause(report)[1]

    def test_c_and_the_bias_left_out_are_no_factor_of_the_result(self, problem):
        a, b, sums, bias = problem
        report = check(a, b, sums, bias=bias, c=noise(64, 96)[::-1])
        assert first_cause(report)[0] == "wrong-epilogue", report
        assert "C is not added, and the bias is not added" in first_cause(report)[1]

    def test_a_region_leaves_out_a_column_with_one_legal_difference(self, problem):
        a, b, _, _ = problem
        got = gemm(a, b)
        got[:, 32:] = noise(64, 64)
        got.view("u2")[5, 16] += 1
        assert "the errors lie in columns 32 to 95;" in first_cause(check(a, b, got))[1]

    def test_a_band_with_a_few_sparse_rows_is_one_region(self, problem):
        a, b, _, _ = problem
        got = gemm(a, b)
        got[:63, :95] = np.nan
        for row in 18, 29:
            got[row, row % 4 : 95 : 4] = gemm(a, b)[row, row % 4 : 95 : 4]
        assert "in rows 0 to 62 of columns 0 to 94;" in first_cause(check(a, b, got))[1]


def test_an_undetermined_order_reports_the_unit_that_gives_the_bits():
    a, b = normal("e4m3", 16, 16, 1024)
    report = check(a, b, true_product(a, b).astype(bfloat16))
    assert (report.verdict, schedule(report)["undetermined"]) == ("exact", True)
    assert "--instruction mma" in schedule(report)["alike"][0]
    assert report.to_dict()["unit"]["name"] == "sm90.mma.f32.e4m3.e4m3"
