import sys

from .generate import generate
from .render import render

print(render(generate(int(sys.argv[1]), *sys.argv[2:])))
