import re
from pathlib import Path

import numba_ka


def test_every_pass_is_used_by_a_test_here():
    sources = (file.read_text("utf-8") for file in Path(numba_ka.__file__).parent.rglob("*.py"))
    passes = {name for source in sources for name in re.findall(r"@ir_pass\ndef (\w+)", source)}
    tests = "".join(file.read_text("utf-8") for file in Path(__file__).parent.glob("test_*.py"))
    assert "simplify" in passes
    assert passes - set(re.findall(r"\w+(?=[(,])", tests)) == set()
