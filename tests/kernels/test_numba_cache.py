import os
import subprocess
import sys


def test_a_library_with_no_place_for_its_cache(tmp_path):
    (tmp_path / "compiled.py").write_text(
        "import numba\n@numba.njit(cache=True)\ndef double(x): return 2 * x"
    )
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__"))
    script = (
        "import sys; sys.path.append(sys.argv[1])\n"
        "from ecb_dask.kernels.numba_cache import import_with_cache\n"
        "print(import_with_cache('compiled').double(21),"
        " 'ecb-numba' in sys.modules['numba'].config.CACHE_DIR)"
    )
    words = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(words, env=os.environ | nowhere, capture_output=True, text=True)
    assert done.stdout == "42 True\n", done.stderr
