"""A campaign finds a planted fault, survives it, and cuts the kernel down to a few lines."""

import ast
import itertools

import pytest

from . import faults
from .campaign import Campaign, Settings
from .generator import draft


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (faults.confuses_min_with_max, "wrong"),
        (faults.reads_beyond_an_array, "crash"),
        (faults.never_ends, "hang"),
    ],
)
def test_a_failure_shrinks_itself(capsys, fault, kind):
    bad = next(seed for seed in itertools.count() if "group.min" in draft(seed).source)
    good = next(seed for seed in itertools.count() if "group.min" not in draft(seed).source)
    campaign = Campaign([bad, good], Settings(("planted",), launch_seconds=2), fault)
    assert not campaign.run()
    assert campaign.outcomes == {"planted": {kind: [bad], "agrees": [good]}}
    printed = capsys.readouterr().out
    script = printed[printed.index("from tests") : printed.index("backend='planted')")] + ")"
    (kernel,) = (node for node in ast.parse(script).body if isinstance(node, ast.FunctionDef))
    assert "group.min" in ast.unparse(kernel)
    assert len(ast.unparse(kernel.body).splitlines()) <= 5 < len(draft(bad).source.splitlines())
