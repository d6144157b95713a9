import argparse
import dataclasses
import sys

from .campaign import Campaign, Settings
from .cases import generate


def seeds(text):
    """Such as `0:500` or `3,17,40:50`."""
    spans = [[int(bound) for bound in part.split(":")] for part in text.split(",")]
    return [seed for span in spans for seed in (range(*span) if span[1:] else span)]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_kernels")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("show", help="print a seed's kernel as a script").add_argument("seed", type=int)
    run = commands.add_parser("run", help="compare back ends with the evaluator")
    run.add_argument("seeds", type=seeds, help=seeds.__doc__)
    run.add_argument("--backends", type=lambda text: tuple(text.split(",")), default=("cpu",))
    for field, meaning in {
        "jobs": "worker processes",
        "seconds": "when to stop",
        "shrinks": "how many failures to shrink",
        "shrink_seconds": "the time for shrinking each",
        "launch_seconds": "when a launch counts as a hang",
    }.items():
        option = "--" + field.replace("_", "-")
        run.add_argument(option, type=int, default=getattr(Settings, field), help=f"{meaning} (%(default)s)")
    options = parser.parse_args()
    if options.command == "show":
        print(generate(options.seed).script("cpu"))
        return 0
    settings = Settings(
        **{field.name: getattr(options, field.name) for field in dataclasses.fields(Settings)}
    )
    return 0 if Campaign(options.seeds, settings).run() else 1


if __name__ == "__main__":
    sys.exit(main())
