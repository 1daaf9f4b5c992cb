#!/usr/bin/env bash
# Installs the wheel in dist/ into a bare Debian 12 that has only Python, and runs a check and a Triton kernel there.
# It needs root, and borrows the CPU's PyTorch that tools/test_torch.sh installed, or the one in $TORCH_PREFIX.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/setup.sh
torch=${TORCH_PREFIX:-build/torch}
((EUID == 0)) || { echo "This makes a chroot, so run it as root." >&2; exit 2; }
compgen -G 'dist/lastbit-*-cp311-*.whl' >/dev/null || { echo "Run tools/build_wheel.sh with Python 3.11 first." >&2; exit 2; }
[[ -d $torch/lib/python3.11/site-packages/torch ]] || { echo "Run tools/test_torch.sh first." >&2; exit 2; }
install_packages debootstrap python3 python3-pip

root=$PWD/build-debian
if [[ ! -x $root/usr/bin/python3 ]]; then
  debootstrap --variant=minbase --include=python3,python3-venv bookworm "$root" >/dev/null
fi
bare() { env -i PATH=/job/venv/bin:/usr/bin:/bin HOME=/job "$(command -v chroot)" "$root" sh -ec "cd /job; $1"; }
rm -rf "$root/job"
mkdir -p "$root/job/wheels"
trap 'rm -rf "$root/job"' EXIT
python3 -m pip download --quiet --dest "$root/job/wheels" dist/lastbit-*-cp311-*.whl triton==3.6.0

cat >"$root/job/check.py" <<'END'
import ctypes.util, pathlib, shutil
import lastbit

assert not any(map(shutil.which, ["cc", "gcc", "g++", "ld"]))
assert not any(map(ctypes.util.find_library, ["fmt", "hwy", "mpfr"]))
package = pathlib.Path(lastbit.__file__).parent
assert "Benjamin Carleton" in (package / "NOTICES.txt").read_text()
notices = [path.name for path in (package / "notices").iterdir()]
for library in package.with_name("lastbit.libs").iterdir():
    assert any(name.startswith(library.name.split("-")[0]) for name in notices), library
assert {"LGPL-3.txt", "GPL-3.txt", "nanobind.txt"} <= {*notices}

a, b = lastbit.generate_gemm("bf16", (64, 64, 512), pattern="normal")
report = lastbit.check_gemm(a, b, lastbit.gemm(a[:, :448], b[:448], arch="h100"), arch="h100")
assert report.verdict == "wrong" and report.causes[0].id == "missing-terms", report
for name, array in {"a": a, "b": b, "d": lastbit.gemm(a, b, arch="h100")}.items():
    lastbit.save(f"{name}.safetensors", array)
END
cat >"$root/job/kernel.py" <<'END'
import lastbit, torch, triton, triton.language as tl

@triton.jit
def product(a, b, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))

a, b = torch.randn(2, 64, 64, dtype=torch.float16)
out = torch.zeros(64, 64)
with lastbit.triton.device("h100") as gpu:
    product[(1,)](a, b, out, 64)
assert torch.equal(out, lastbit.gemm(a, b, arch="h100", kernel="triton"))
print(gpu)
with lastbit.torch.emulate("h100"):
    lastbit.torch.record(torch.mm, a, b).save("trace.safetensors")
END

bare 'python3 -m venv venv; pip install --quiet --no-index --find-links wheels lastbit; python check.py'
# Without /proc, the loader must be told where a program lies.
bare 'export LD_ORIGIN_PATH=/job/venv/lib/python3.11/site-packages/lastbit.scripts
  lastbit check gemm a.safetensors b.safetensors --got d.safetensors --arch h100 >/dev/null'
echo "== The wheel works with nothing but its requirements"

# Triton's kernels take PyTorch's tensors, and PyPI's PyTorch brings gigabytes of CUDA.
mkdir "$root/job/torch"
cp -al "$torch"/{bin,lib} "$root/job/torch" 2>/dev/null || cp -a "$torch"/{bin,lib} "$root/job/torch"
bare 'pip install --quiet --no-index --find-links wheels triton'
echo /job/torch/lib/python3.11/site-packages >"$root/job/venv/lib/python3.11/site-packages/torch.pth"
bare 'LD_LIBRARY_PATH=/job/torch/lib python kernel.py'
bare 'python -m lastbit.torch check trace.safetensors --arch h100'
echo "== The wheel runs a Triton kernel, and checks a trace"
