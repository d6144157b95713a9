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


def test_by_kind_a_product_waits_for_those_like_it():
    text = """
        %a: float = load[4] %q
        %next: ptr = ptradd %q, 4:i64
        %b: float = load[4] %next
        %first: float = fmul {0} %a, %f
        %second: float = fmul {0} %b, %f
        %sum: float = fadd {0} %first, %f
        store[4] %p, %sum
        store[4] %p, %second
        store[4] %p, %second
        ret"""
    check(settle_multiply_adds, text.format("contract"), text.format(""), True, True)
