"""Cached machine code is used until anything that went into it changes."""

import subprocess
import sys

SOURCES = {
    "__init__": "",
    "constants": "SCALE = 1",
    "inner": "from lookalike.runtime.jit import inlined\n@inlined\ndef base(): return 1",
    "helper": "from lookalike.runtime.jit import leaf\nfrom sample.inner import base\n"
    "@leaf\ndef twice(): return 2 * base()",
    "main": "from lookalike.runtime.jit import kernel\nfrom sample.constants import SCALE\n"
    "from sample.helper import twice\n@kernel\ndef answer(): return SCALE * twice()",
}
REPORT = "from sample.main import answer as a; print(a(), sum(a.stats.cache_hits.values()))"


def test_a_change_in_another_file_recompiles_only_if_the_kernel_can_see_it(tmp_path):
    (tmp_path / "sample").mkdir()

    def run(**changes):
        for name, source in changes.items():
            (tmp_path / "sample" / f"{name}.py").write_text(source)
        command = [sys.executable, "-B", "-c", REPORT]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert run(**SOURCES) == ["2", "0"]
    assert run(constants="SCALE = 1\nUNUSED = 2") == ["2", "1"]
    assert run(inner=SOURCES["inner"].replace("1", "3")) == ["6", "0"]
    assert run(constants="SCALE = 5") == ["30", "0"]
