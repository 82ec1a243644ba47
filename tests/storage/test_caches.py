import os
import subprocess
import sys


def test_compiled_programs_are_kept_privately_and_a_half_written_one_is_dropped(tmp_path):
    (folder := tmp_path / "compiled").mkdir(0o777)
    (broken := folder / "jit_f-0-cache").write_bytes(b"cut short")
    os.utime(broken, (0, 0))
    code = (
        "from estimand.storage.caches import keep_compilations; keep_compilations(); import jax\n"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)\n"
        "jax.jit(lambda x: x + 1)(1.0)"
    )
    own = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMP")}
    subprocess.run(
        [sys.executable, "-c", code], env=own | {"ESTIMAND_CACHE": str(tmp_path)}, check=True
    )
    assert folder.stat().st_mode & 0o777 == 0o700
    assert not broken.exists() and list(folder.glob("*-cache"))
