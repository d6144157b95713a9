# Numba's types, as far as mypy must tell them apart. Untyped, they would turn the union `Type` into Any.

from typing import Any

class Type:
    name: str
    def __call__(self, *arguments: Type) -> Any: ...  # a signature

class IteratorType(Type):
    yield_type: Type

class Boolean(Type): ...

class Number(Type):
    bitwidth: int

class Integer(Number):
    signed: bool
    minval: int
    maxval: int

class Float(Number):
    def __init__(self, name: str) -> None: ...

class Complex(Number):
    underlying_float: Float
    def __init__(self, name: str, underlying_float: Float) -> None: ...

boolean: Boolean
int8: Integer
int32: Integer
int64: Integer
uint32: Integer
uint64: Integer
float16: Float
float32: Float
float64: Float
complex64: Complex
complex128: Complex

def __getattr__(name: str) -> Any: ...
