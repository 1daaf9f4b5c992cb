"""`check`, `explain` and `generate` for softmax and the norms."""

import numpy as np


def write_norm_files():
    random = np.random.default_rng(2)
    x = (0.004 * random.standard_normal((2, 3, 72))).astype("f2")
    w, b = random.standard_normal((2, 72)).astype("f2")
    wide = x.astype("f4")
    terms = np.exp(900 * wide)
    centred = wide - wide.mean(-1, keepdims=True)
    files = {
        "rows": x,
        "weight": w,
        "bias": b,
        "scores": 900 * wide,
        "p": terms / terms.sum(-1, keepdims=True),
        "rms": (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * w).astype("f2"),
        "ln": (centred / np.sqrt(wide.var(-1, keepdims=True) + 1e-5) * w + b).astype("f2"),
    }
    for name, array in files.items():
        np.save(name, array)
    return files


def test_correct_outputs_pass(lastbit):
    files = write_norm_files()
    lastbit.run("check softmax scores.npy --got p.npy --accept plausible")
    lastbit.run("check rms-norm rows.npy weight.npy --got rms.npy --eps 1e-6")
    lastbit.run("check layer-norm rows.npy weight.npy bias.npy --got ln.npy --eps 1e-5")
    files["rms"].tofile("rms.bin")
    lastbit.run("check rms-norm rows.npy weight.npy --got rms.bin --got-shape 2x3x72 --eps 1e-6")


def test_faults_are_named_in_every_report(lastbit):
    files = write_norm_files()
    np.save("shifted", np.roll(files["p"], 5))
    np.save("noise", np.random.default_rng(3).random(files["p"].shape, "f4"))
    for command, cause in {
        "rms-norm rows.npy weight.npy --got rms.npy --eps 1e-5": "wrong-eps",
        "rms-norm rows.npy --got rms.npy --eps 1e-6": "wrong-weight",
        "layer-norm rows.npy weight.npy --got ln.npy --eps 1e-5": "bias",
        "layer-norm rows.npy none bias.npy --got ln.npy --eps 1e-5": "wrong-weight",
        "softmax rows.npy --got p.npy": "wrong-scale",
        "softmax scores.npy --got shifted.npy": "wrong-stride",
    }.items():
        report = lastbit.json(f"check {command} --html r.html --junit r.xml", status=1)
        assert (report["verdict"], report["causes"][0]["id"]) == ("wrong", cause), command
        assert all(cause in (lastbit.folder / name).read_text() for name in ("r.html", "r.xml"))
    assert "no known fault" in lastbit.run("check softmax scores.npy --got noise.npy", status=1).stdout


def test_explain_follows_an_element_or_a_row(lastbit):
    files = write_norm_files()
    text = lastbit.run("explain rms-norm rows.npy weight.npy --eps 1e-6 --at 1,2,5").stdout
    assert f"{files['rms'].view('u2')[1, 2, 5]:04x} = " in text
    assert "sum that it used" in lastbit.run("explain softmax scores.npy --at 1,2 --got p.npy").stdout
    lastbit.refuses("explain softmax scores.npy --at 1", "an element has 3 indices and a row has 2")


def test_generated_rows_are_judged(lastbit):
    lastbit.run("generate -o x.npy --format f64 --shape 10x33 --softmax")
    lastbit.run("generate -o y.npy --format f64 --shape 10x33 --norm")
    assert np.isneginf(np.load("x.npy")).any() and np.isfinite(np.load("y.npy")).all()
    assert lastbit.json("check softmax x.npy --got y.npy", status=1)["verdict"] == "wrong"
    assert lastbit.json("check layer-norm y.npy --got x.npy --eps 0", status=1)["verdict"] == "wrong"
    lastbit.refuses("generate -o z.npy --format f32 --shape 4x4 --softmax --norm", "choose one of")
    lastbit.refuses("generate -o z.npy --format s8 --shape 4x4 --norm", "float format")


def test_bad_usage_is_refused(lastbit):
    write_norm_files()
    lastbit.refuses("check rms-norm rows.npy weight.npy --got rms.npy", "--eps is required")
    lastbit.refuses("check rms-norm rows.npy weight.npy --got rms.npy --eps small", "--eps")
    lastbit.refuses("check rms-norm rows.npy rows.npy --got rms.npy --eps 0 --json r.json", "needs [72]")
    lastbit.refuses("check softmax scores.npy --got weight.npy", "mismatched shapes")
    lastbit.refuses(
        "check rms-norm rows.npy weight.npy --got rms.npy --eps 0 --json weight.npy", "weight.npy"
    )
