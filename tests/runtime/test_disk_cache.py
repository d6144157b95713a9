import os
import stat

import numpy as np
import pytest

import numba_ka as ka
from numba_ka import disk_cache
from tests.runtime.support import Counting, run_script

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KA_CACHE_DIR", str(tmp_path / "cache"))
    return disk_cache.folder()


def test_a_new_process_needs_no_compiler_until_a_helper_changes(tmp_path):
    script, helper = tmp_path / "main.py", tmp_path / "helper.py"
    source = """
        import sys
        import numpy as np
        import numba_ka as ka
        import helper

        @ka.kernel(boundscheck=True)
        def show(x):
            ka.print(helper.scaled(x[ka.index()]))

        show(np.array([3]), ndrange=1)
        print("numba" in sys.modules)
    """
    helper_source = "import numba_ka as ka\nFACTOR = {}\n@ka.function\ndef scaled(x): return FACTOR * x\n"
    helper.write_text(helper_source.format(2))
    assert run_script(script, source).split() == ["6", "True"]
    assert run_script(script, PYTHONHASHSEED="7").split() == ["6", "False"]
    helper.write_text(helper_source.format(5))
    assert run_script(script).split() == ["15", "True"]


def test_what_is_reused_and_what_is_not(folder):
    def fill(x):
        x[ka.index()] = 1

    backend = Counting()
    for options, dtype, items, compiles in [
        ({}, "f4", 256, 1),
        ({}, "f4", 256, 1),
        ({}, "f4", 100, 1),
        ({"cache": False}, "f4", 256, 2),
        ({"boundscheck": True}, "f4", 256, 3),
        ({}, "i4", 256, 4),
    ]:
        x = np.zeros(items, dtype)
        ka.kernel(fill, **options)(x, ndrange=items, backend=backend)
        assert x.all() and backend.compiles == compiles


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"one", b"two")]
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    disk_cache.store("key", "one")
    assert disk_cache.load("key") == "one"
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert disk_cache.load("key") is None
    disk_cache.store("key", "three")
    assert disk_cache.load("key") == "three"


def test_an_unusable_folder_or_value_is_a_miss(folder):
    disk_cache.store("local", lambda: None)
    folder.parent.write_text("a file where the folder should be")
    disk_cache.store("key", 1)
    assert disk_cache.load("key") is None and disk_cache.load("local") is None


@posix
def test_entries_are_private_and_shared_ones_are_not_trusted(folder):
    disk_cache.store("key", 1)
    (entry,) = folder.iterdir()
    for path, mode in [(folder, 0o700), (entry, 0o600)]:
        assert stat.S_IMODE(path.stat().st_mode) == mode
        path.chmod(0o777)
        assert disk_cache.load("key") is None
        path.chmod(mode)


def test_the_least_recently_used_and_the_abandoned_are_removed(folder, monkeypatch):
    monkeypatch.setenv("KA_CACHE_MEGABYTES", "1")
    for key in "ab":
        disk_cache.store(key, bytes(400_000))
    (folder / "killed.partial").write_bytes(b"half")
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    disk_cache.load("a")
    disk_cache.store("c", bytes(400_000))
    assert [disk_cache.load(key) is not None for key in "abc"] == [True, False, True]
    assert len(list(folder.iterdir())) == 2
