"""The back end that docs/extending.md builds is found by its entry point, and passes conformance tests."""

import re

from tests.product.support import ROOT, python
from tests.product.test_docs import blocks


def test_a_third_party_back_end_is_found_and_conforms(tmp_path):
    page = ROOT / "docs" / "extending.md"
    (source,) = [code for _, code in blocks(page) if "class Mirror(" in code]
    (entry_point,) = re.findall(r'^(mirror = )"(.*)"$', page.read_text(encoding="utf-8"), re.MULTILINE)
    (tmp_path / "ka_mirror.py").write_text(source)
    metadata = tmp_path / "ka_mirror-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: ka-mirror\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[numba_ka.backends]\n" + "".join(entry_point))

    installed = {"PYTHONPATH": str(tmp_path), "KA_TEST_BACKENDS": "mirror"}
    assert re.search(r"mirror: .*\n  a group: 256 items", python("-m", "numba_ka", "info", **installed))
    output = python(
        "-m", "pytest", "-v", "-p", "no:cacheprovider", "tests/conformance/test_launching.py", **installed
    )
    assert len(re.findall(r"\[mirror.*PASSED", output)) >= 5
