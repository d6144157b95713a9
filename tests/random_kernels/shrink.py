"""Cuts a failing program down to a few lines. The evaluator refuses the cuts that make it illegal."""

import ast
import copy
from dataclasses import replace

from .program import names_in

PLAIN_VALUES = ("0", "1", "i")


def with_module(program, module):
    """The program with other code, less the helpers, parameters and buffers that it no longer uses."""
    *helpers, kernel = module.body
    used = names_in(ast.unparse(kernel.body))
    module.body = [helper for helper in helpers if helper.name in used] + [kernel]
    kernel.args.args = [parameter for parameter in kernel.args.args if parameter.arg in used]
    arguments = tuple((name, text) for name, text in program.arguments if name in used)
    memory = names_in(" ".join(text for _, text in arguments))
    buffers = tuple((name, text) for name, text in program.buffers if name in memory)
    return replace(program, source=ast.unparse(module), buffers=buffers, arguments=arguments)


def blocks(module):
    for node in ast.walk(module):
        if isinstance(node, ast.stmt):
            yield from (block for field in ("body", "orelse") if (block := getattr(node, field, None)))


def without_statements(program):
    """Long runs of statements go first. A branch or a loop may leave its body behind."""
    module = ast.parse(program.source)
    for length in (16, 8, 4, 2, 1):
        for number, block in enumerate(blocks(module)):
            for stop in range(len(block), length - 1, -length):
                last = block[stop - 1]
                inner = [getattr(last, field, None) for field in ("body", "orelse")] if length == 1 else []
                for rest in ([], *filter(None, inner)):
                    changed = copy.deepcopy(module)
                    target = list(blocks(changed))[number]
                    target[stop - length : stop] = rest
                    target[:] = target or [ast.Pass()]
                    yield with_module(program, changed)


def parts(node):
    """The expressions directly inside a node, other than the names of functions and the like."""
    match node:
        case ast.Call(ast.Attribute(value, "view" | "sum")) if not ast.unparse(value).startswith("ka."):
            return [value]
        case ast.Call(ast.Attribute(attr="shared" | "private" | "index" | "indices")) | ast.Lambda():
            return []
        case ast.Call(_, arguments):
            return arguments
        case ast.Attribute(ast.Name("np" | "math" | "ka")):
            return []
        case ast.FunctionDef(body=body):
            return body
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.stmt)]


def expressions(node):
    for part in parts(node):
        if isinstance(part, ast.expr) and not isinstance(getattr(part, "ctx", None), ast.Store):
            yield part
        yield from expressions(part)


def substitute(module, number, new):
    changed = copy.deepcopy(module)
    target = list(expressions(changed))[number]

    class Substitute(ast.NodeTransformer):
        def visit(self, node):
            return new if node is target else self.generic_visit(node)

    return Substitute().visit(changed)


def can_stand_alone(node):
    items = node.elts if isinstance(node, ast.Tuple) else [node]
    return not any(isinstance(item, ast.Slice | ast.Lambda) for item in items)


def with_simpler_expressions(program):
    module = ast.parse(program.source)
    plain = [ast.parse(text, mode="eval").body for text in PLAIN_VALUES]
    for number, node in enumerate(expressions(module)):
        if not isinstance(node, ast.Name | ast.Constant | ast.Slice | ast.Lambda):
            inner = [part for part in parts(node) if can_stand_alone(part)]
            for new in (*plain, *inner):
                yield with_module(program, substitute(module, number, new))


def with_fewer_items(program):
    geometry = program.geometry
    yield replace(program, geometry=replace(geometry, full_groups=False))
    for axis, (span, size) in enumerate(zip(geometry.ndrange, geometry.groupsize, strict=True)):
        for smaller in (span[:1], span[:size], span[: len(span) // size * size or 1], range(len(span))):
            ndrange = (*geometry.ndrange[:axis], smaller, *geometry.ndrange[axis + 1 :])
            yield replace(program, geometry=replace(geometry, ndrange=ndrange))


def size_of(program):
    geometry = program.geometry
    nodes = sum(not isinstance(node, ast.Pass) for node in ast.walk(ast.parse(program.source)))
    return nodes, geometry.items, geometry.full_groups, sum(span.start != 0 for span in geometry.ndrange)


def shrink(program, fails, give_up=lambda: False):
    """The smallest program found for which `fails` is true."""
    tried, before = set(), None
    while program != before:
        before = program
        for candidates in (without_statements, with_fewer_items, with_simpler_expressions):
            # After a cut, go on from about the same place, as what came before it has just been tried.
            start = 0
            while start is not None:
                size, skip, start = size_of(program), start, None
                for number, candidate in enumerate(candidates(program)):
                    if give_up():
                        return program
                    if number >= skip and candidate not in tried and size_of(candidate) < size:
                        tried.add(candidate)
                        if fails(candidate):
                            program, start = candidate, max(0, number - 4)
                            break
    return program
