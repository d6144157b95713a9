"""The shared passes learn all that they need of a target's own op from its row."""

from dataclasses import replace

import llvmlite.binding as llvm
import pytest

from numba_ka.ir import ops
from numba_ka.ir.analysis.uniformity import Uniformity
from numba_ka.ir.llvm.writer import Writer
from numba_ka.ir.ops import Scope, define
from numba_ka.ir.passes.expand import expand_primitives
from numba_ka.ir.passes.loop_form import normalize
from numba_ka.ir.passes.narrow import narrow_integers
from numba_ka.ir.passes.simplify import simplify
from numba_ka.ir.text_reader import read_text
from numba_ka.specialization import Traits

from .support import LAUNCH, assert_pass

define("own_carry", "(I, I) -> (I, i1)", "A sum and its carry.", owner="tests")
define("own_hash", "(i64) -> i64", "A function of its operand.", owner="tests")
define("own_peek", "(i64, read ptr) -> i64", "Reads through its second operand.", owner="tests")
define("own_copy", "(read ptr, write ptr)", "Copies, as one warp.", owner="tests", meets=Scope.SUBGROUP)
define(
    "twice", "(i64) -> i64", "2x", owner="primitive", expand=lambda i, code, _: code.binary("shl", *i.args, 1)
)
define(
    "four_times",
    "(i64) -> i64",
    "4x",
    owner="primitive",
    expand=lambda i, code, _: code.emit("twice", "i64", code.emit("twice", "i64", *i.args)),
)

HEADING = "%p: ptr = param data path=0\n%n: i64 = param value path=1\nstart:\n"


def test_the_sets_take_in_later_rows():
    assert "own_hash" in ops.PURE and ops.PURE.isdisjoint({"own_peek", "own_copy", "own_carry"})
    assert "own_copy" in ops.SUBGROUP_OPS & ops.MEETINGS - ops.GROUP_OPS - ops.ACCESSES


@pytest.mark.parametrize("signature", ["(ptr, i64)", "(i64, write ptr...)"])
def test_a_row_must_say_what_it_does_with_each_pointer(signature):
    with pytest.raises(ValueError, match="read ptr, write ptr"):
        define("vague", signature, "", owner="tests")


@pytest.mark.parametrize(
    "signature", ["(i64, read ptr) -> N", "(read ptr, write ptr)", "(read ptr) -> (N, N)"]
)
def test_an_access_is_of_one_scalar_at_its_first_operand(signature):
    with pytest.raises(ValueError, match="no access of one scalar"):
        define("odd", signature, "", owner="tests", kind="access")


def test_a_name_has_one_row():
    with pytest.raises(ValueError, match="already defined, by 'llvm'"):
        define("add", "() -> i64", "", owner="tests")


def test_effects_decide_what_is_merged_and_dropped():
    before = """
        %a: i64 = own_hash %n
        %b: i64 = own_hash %n
        %c: i64 = own_peek %a, %p
        own_copy %p, %p
        %d: i64 = own_peek %b, %p
        %unused: i64 = own_peek %n, %p
        %pair: {i64,i1} = own_carry %n, %n
        %carry: i1 = result[1] %pair
        report[0] %c, %d
        ret"""
    after = """
        %a: i64 = own_hash %n
        %c: i64 = own_peek %a, %p
        own_copy %p, %p
        %d: i64 = own_peek %a, %p
        report[0] %c, %d
        ret"""
    assert_pass(simplify, HEADING + before, HEADING + after)


CARRIES = f"""{HEADING}
    %i: i64 = local_id[0]
    %same: {{i64,i1}} = own_carry %n, -1:i64
    %less: i64 = result[0] %same
    %pair: {{i64,i1}} = own_carry %less, %i
    %sum: i64 = result[0] %pair
    %carry: i1 = result[1] %pair
    %chosen: i64 = select %carry, %sum, %less
    store[8] %p, %chosen
    ret"""


def test_each_result_is_as_uniform_as_the_operands():
    function = read_text(CARRIES)
    uniformity = Uniformity(function, normalize(function))
    results = [instr for instr in function.instructions() if instr.op == "result"]
    assert list(map(uniformity.is_uniform, results)) == [True, False, False]


def test_several_results_pass_through_to_llvm():
    class CarryWriter(Writer):
        def primitive(self, instr):
            callee = "llvm.uadd.with.overflow.i64" if instr.op == "own_carry" else instr.op
            return self.call(callee, instr.type, [self.typed(arg) for arg in instr.args])

    function, writer = read_text(CARRIES), CarryWriter()
    narrow_integers(function, LAUNCH)
    heading = f"define void @f({', '.join(map(writer.typed, function.params))}) {{"
    text = "\n".join([heading, writer.body(function), "}", *writer.declarations.values()])
    with llvm.parse_assembly(text, llvm.create_context()) as module:
        module.verify()
        assert str(module).count("extractvalue { i64, i1 }") == 3


@pytest.mark.parametrize(
    ("primitives", "lines"),
    [
        (("four_times",), "%b: i64 = four_times %n"),
        (("twice",), "%a: i64 = twice %n\n%b: i64 = twice %a"),
        ((), "%a: i64 = shl %n, 1:i64\n%b: i64 = shl %a, 1:i64"),
    ],
)
def test_a_primitive_is_expanded_until_the_target_has_all(primitives, lines):
    before, after = (f"{HEADING}{text}\nstore[8] %p, %b\nret" for text in ("%b: i64 = four_times %n", lines))
    assert_pass(expand_primitives, before, after, replace(LAUNCH, traits=Traits(primitives=primitives)))
