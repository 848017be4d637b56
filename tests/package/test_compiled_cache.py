"""Compiled loops follow their source, and stop as Python code does."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import assuremodels
from assuremodels.data.units import Units
from assuremodels.families import get_family


def test_a_change_to_the_kernels_alone_reaches_their_cached_callers(tmp_path):
    package = tmp_path / "assuremodels"
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(assuremodels.__file__).parent, package, ignore=skip)
    (package / "__init__.py").write_text("")
    script = (
        "from assuremodels.families.summand import *; "
        "print(Summand.single(STEP, [1], [1], [1], [0]).at([0])[0][0])"
    )

    def step():
        where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, **where)
        return float(run.stdout), run.stderr.count(b"is compiling")

    assert [step(), step()] == [(1, 1), (1, 0)]
    kernels = package / "families" / "kernels.py"
    kernels.write_text(kernels.read_text().replace("1.0 if work[i] >= 0", "42.0 if work[i] >= 0"))
    assert step() == (42, 1)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_an_interrupt_during_a_compiled_loop_is_a_keyboard_interrupt():
    ones = np.ones(300_000)
    terms = get_family("gaussian").summand(Units.of(ones, ones))
    terms.at(ones)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                while True:
                    terms.at(ones)
    finally:
        signal.signal(signal.SIGALRM, before)


def step_in_a_new_process(before="", **variables):
    """A step of height 1, from a loop that links others, and whether it had to be compiled."""
    script = f"from assuremodels.families.summand import *; {before}"
    script += "print(Summand.single(STEP, [1], [1], [1], [0]).at([0])[0][0])"
    command = [sys.executable, "-B", "-c", script]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    return run.stdout.strip() or run.stderr, "is compiling" in run.stderr


def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert step_in_a_new_process(**cache) == ("1.0", True)
    for k, index in enumerate(sorted(tmp_path.rglob("*.nbi"))):
        path = index.with_suffix(".1.nbc") if k % 2 else index
        path.write_bytes(path.read_bytes()[: 40 * k])
    assert [step_in_a_new_process(**cache) for _ in range(2)] == [("1.0", True), ("1.0", False)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits on a file's size")
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)); "
    assert step_in_a_new_process(full, NUMBA_CACHE_DIR=str(tmp_path)) == ("1.0", True)


def test_turning_the_compiler_off_is_an_error_that_names_the_switch():
    assert "Unset NUMBA_DISABLE_JIT" in step_in_a_new_process(NUMBA_DISABLE_JIT="1")[0]
