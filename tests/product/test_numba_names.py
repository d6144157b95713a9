"""Numba's private names stay in `numba_bridge`. ruff sees imports; this sees strings and attributes."""

import ast
import re

from tests.product.support import ROOT

PACKAGE = ROOT / "numba_ka"
BRIDGE = set((PACKAGE / "numba_bridge").glob("*.py"))
MODULE = re.compile(r"numba\.(core|cpython|misc|np|cuda\.\w+\.\w+)(\.\w+)*")
ATTRIBUTES = {
    *("_can_compile", "_defn", "_dispatcher", "_frozen", "_overload_func", "_getvalue", "_ary"),
    *("builtin_registry", "nopython_signatures", "prefer_literal", "pysig", "targetoptions"),
    *("typing_context", "gpu_data"),
}


def private_names(file):
    nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    words = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    words |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {word for word in words if word in ATTRIBUTES or MODULE.fullmatch(word)}


def test_only_the_bridge_and_the_cuda_toolkit_know_them():
    assert set().union(*map(private_names, BRIDGE)) >= ATTRIBUTES
    others = set(PACKAGE.rglob("*.py")) - BRIDGE - {PACKAGE / "targets" / "cuda" / "toolkit.py"}
    assert {str(file): names for file in others if (names := private_names(file))} == {}
