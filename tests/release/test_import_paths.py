"""The examples of the release's docs/extending.md, of which `extending.md` is a copy, run as they were."""

from pathlib import Path

from tests.product.support import python
from tests.product.test_docs import blocks

ON_THE_MIRROR = """
mirror = ka.backend("mirror")
marks = mirror.zeros((2, 4), np.int64)
mark(marks, ndrange=(2, 4))
words = np.array([1, 2], np.uint32)
to_big_endian(words, ndrange=2, backend="mirror")
print(type(marks).__name__, ka.to_numpy(marks).tolist(), words.view(">u4").tolist())
"""


def test_the_released_examples_run(tmp_path):
    *intrinsics, mirror = (code for _, code in blocks(Path(__file__).with_name("extending.md")))
    (tmp_path / "ka_mirror.py").write_text(mirror)
    metadata = tmp_path / "ka_mirror-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: ka-mirror\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[numba_ka.backends]\nmirror = ka_mirror:Mirror\n")
    (tmp_path / "examples.py").write_text("\n".join([*intrinsics, ON_THE_MIRROR]))
    assert python(tmp_path / "examples.py") == "MirrorArray [[9, 1, 9, 1], [0, 1, 0, 1]] [1, 2]\n"


def test_the_disk_cache_is_still_found_in_the_runtime():
    from numba_ka import disk_cache
    from numba_ka.runtime import disk_cache as released

    assert released is disk_cache
