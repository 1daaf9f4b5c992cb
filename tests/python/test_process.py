"""Threads, Ctrl-C and fork. Each call that is cut short here would run for many minutes."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import lastbit as lb
import numpy as np
import pytest

A = np.random.default_rng(1).standard_normal((600, 600)).astype(np.float16)

# The signal is sent by a Python thread, which can run only if the call has released the GIL.
INTERRUPTED = """
import os, signal, threading, numpy as np, lastbit as lb
signal.signal(signal.SIGINT, signal.default_int_handler)
a = np.broadcast_to(np.float16(1.5), (20_000, 20_000))
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted, and then", lb.gemm(a[:1, :4], a[:4, :1], arch="h100").item())
"""


@pytest.mark.parametrize(
    "call",
    [
        "lb.gemm(a, a, arch='h100', out_format='e5m2')",
        "lb.check_gemm(a, a, a, arch='h100')",
        "lb.op('sin', a, path='plain')",
    ],
)
def test_ctrl_c_ends_a_long_call(call):
    script = INTERRUPTED.format(call=call)
    output = subprocess.check_output([sys.executable, "-B", "-c", script], text=True, timeout=60)
    assert output == "interrupted, and then 9.0\n"


def test_progress_is_reported_and_can_cancel():
    shares = []
    lb.gemm(A, A, arch="h100", threads=1, progress=shares.append)
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert shares[-1] == 1
    with pytest.raises(ZeroDivisionError):
        lb.gemm(A, A, arch="h100", progress=lambda share: share / 0)


def product(_=None):
    return lb.gemm(A, A, arch="h100", threads=2).tobytes()


def test_threads_may_call_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(product, range(8))) == {product()}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_call_can_compute():
    want = product()
    inside, forked = threading.Event(), threading.Event()

    def pause(_share):
        inside.set()
        forked.wait()

    parent = threading.Thread(target=lambda: lb.gemm(A, A, arch="h100", threads=2, progress=pause))
    parent.start()
    try:
        inside.wait()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(product, range(2)).get(timeout=60) == [want, want]
    finally:
        forked.set()
        parent.join()
