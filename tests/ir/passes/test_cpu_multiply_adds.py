from numba_ka.targets.cpu.codegen.passes.multiply_adds import settle_multiply_adds
from tests.ir.passes.support import check


def difference(flags, more=""):
    return f"""
        %x: float = load[4] %q
        %product: float = fmul {flags} %f, %f
        %d: float = fsub {flags} %x, %product
        store[4] %p, %d
        {more}
        ret"""


def test_a_product_with_one_use_fuses():
    after = (
        "%x: float = load[4] %q\n%m: float = fneg %f\n%d: float = math[fma] %m, %f, %x\nstore[4] %p, %d\nret"
    )
    check(settle_multiply_adds, difference("contract"), after, True)


def test_the_others_may_no_longer_fuse():
    kept = "store[4] %q, %product"
    check(settle_multiply_adds, difference("contract", kept), difference("", kept), True)
    check(settle_multiply_adds, difference("contract"), difference(""), False)
