"""Runs the CUDA paths of released public projects, unchanged and with no GPU, and counts the outcomes.

    python tools/cuda_projects.py [--backend cpu] [--folder build/projects] [PROJECT ...]

Each project is installed from the package index into an environment of its own, which also sees this one.
Its own GPU tests run where it ships some, and those in project_checks/, which compare with its CPU path.
The exit status is 1 if a test fails, except on a known fault of the project or a known refusal.
"""

from __future__ import annotations

import argparse
import os
import re
import site
import subprocess
import sys
import sysconfig
import tarfile
import time
import venv
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

TOOLS = Path(__file__).resolve().parent


@dataclass
class Project:
    name: str
    version: str
    tests: list[str]  # patterns, in which {source}, {package} and {checks} are folders
    options: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    waivers: str = ""  # for the races that its authors mean
    faults: str = ""  # matches the errors that are the project's own
    refused: str = ""  # matches the error for what stops it
    variables: dict[str, str] = field(default_factory=dict)


PROJECTS = [
    Project(
        "stumpy",
        "1.14.1",
        [
            "{source}/tests/test_gpu_*.py",
            *(
                f"{{source}}/tests/test_{name}.py"
                for name in ("core", "precision", "non_normalized_decorator")
            ),
        ],
        options=["-k", "gpu"],
        needs=["pandas", "dask", "distributed"],
        waivers="gpu_stump.py:174,gpu_aamp.py:172",  # every thread stores element 0
    ),
    Project("sgkit", "0.10.0", ["{checks}/check_sgkit.py"]),
    Project(
        "pylops",
        "2.9.0",
        ["{checks}/check_pylops.py"],
        options=["--ka-serve=cupy"],
        faults=r"BoundsError: kernel '_a?radon_inner_\dd_kernel'",
        variables={"JAX_PYLOPS": "0"},
    ),
    Project(
        "fbpic",
        "0.27.1",
        ["{checks}/check_fbpic.py"],
        options=["--ka-serve=cupy"],
        needs=["pyfftw"],
        refused=r"does not serve cupy\.cuda\.device\.get_cublas_handle",
        variables={"MPI4PY_MPIABI": "mpich"},  # or else an mpi4py of the outer environment fails to import
    ),
    Project(
        "datashader",
        "0.19.1",
        [
            *(f"{{package}}/tests/test_{name}.py" for name in ("quadmesh", "xarray", "transfer_functions")),
            "{checks}/check_datashader.py",
        ],
        options=["--ka-serve=cupy,cudf", "--gpu"],
        needs=["dask[array,dataframe]", "hypothesis", "pillow", "pytest-benchmark"],
        waivers="same-value",
        faults=r"BoundsError: kernel 'extend_cuda'.* of `xs`",
    ),
]


class Installation:
    def __init__(self, project: Project, folder: Path) -> None:
        self.project = project
        self.folder = folder.resolve() / f"{project.name}-{project.version}"
        paths = sysconfig.get_paths("venv", {"base": self.folder, "platbase": self.folder})
        self.python, self.packages = Path(paths["scripts"], "python"), Path(paths["purelib"])
        self.source = self.folder / self.folder.name

    def install(self) -> None:
        if (done := self.folder / "installed").exists():
            return
        venv.create(self.folder, symlinks=os.name != "nt")
        lines = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
        (self.packages / "outer.pth").write_text("".join(lines))
        pin = f"{self.project.name}=={self.project.version}"
        self._pip("install", pin, "pytest", *self.project.needs)
        if any("{source}" in pattern for pattern in self.project.tests):
            self._pip(
                "download", "--no-deps", f"--no-binary={self.project.name}", f"--dest={self.folder}", pin
            )
            with tarfile.open(f"{self.source}.tar.gz") as archive:
                tests = [member for member in archive if Path(member.name).parts[1:2] == ("tests",)]
                archive.extractall(self.folder, tests, filter="data")
        done.touch()

    def _pip(self, *arguments: str) -> None:
        finished = subprocess.run([self.python, "-m", "pip", *arguments], capture_output=True, text=True)
        if finished.returncode:
            sys.exit(f"pip could not get {self.project.name}:\n{finished.stdout}{finished.stderr}")

    def _test_files(self) -> list[Path]:
        folders = {"source": self.source, "package": self.packages / self.project.name}
        patterns = [
            Path(text.format(**folders, checks=TOOLS / "project_checks")) for text in self.project.tests
        ]
        return [file for pattern in patterns for file in sorted(pattern.parent.glob(pattern.name))]

    def test(self, backend: str) -> Counter[str]:
        log, results = (self.folder / f"{backend.replace(':', '-')}.{kind}" for kind in ("log", "xml"))
        results.unlink(missing_ok=True)
        command = [
            *(self.python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-c", os.devnull),
            *(f"--rootdir={self.folder}", f"--junitxml={results}", f"--ka-cuda={backend}"),
            *(f"--ka-waive={self.project.waivers}", *self.project.options, *self._test_files()),
        ]
        environment = {**os.environ, **self.project.variables, "PYTHONPATH": str(TOOLS.parent)}
        with open(log, "w") as output:
            status = subprocess.call(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
        counts = Counter(
            map(self._outcome, ElementTree.parse(results).iter("testcase")) if results.exists() else ()
        )
        if status not in (0, 1) or counts.keys() <= {"skipped"}:
            print(f"pytest ended with status {status}; see {log}")
            counts["failed"] += 1
        return counts

    def _outcome(self, case: ElementTree.Element) -> str:
        problems = [*case.findall("failure"), *case.findall("error")]
        if not problems:
            return "passed" if case.find("skipped") is None else "skipped"
        message = problems[0].get("message", "")
        known = {"faults": self.project.faults, "refused": self.project.refused}
        outcome = next((name for name, text in known.items() if text and re.search(text, message)), "failed")
        print(f"{outcome.upper()} {case.get('name')}: {' '.join(message.split())[:200]}", flush=True)
        return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    by_name = {project.name: project for project in PROJECTS}
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=", ".join(by_name))
    parser.add_argument("--backend", action="append", help="may be repeated; by default cpu and debug")
    parser.add_argument("--folder", type=Path, default=TOOLS.parent / "build" / "projects")
    options = parser.parse_args()
    if unknown := set(options.projects) - by_name.keys():
        parser.error(f"the projects are {', '.join(by_name)}, not {', '.join(unknown)}")

    columns = ("passed", "faults", "refused", "failed", "skipped", "seconds")
    rows = {}
    for name in options.projects or by_name:
        installation = Installation(by_name[name], options.folder)
        installation.install()
        for backend in options.backend or ("cpu", "debug"):
            start = time.monotonic()
            counts = rows[f"{installation.folder.name} on {backend}"] = installation.test(backend)
            counts["seconds"] = round(time.monotonic() - start)
    print(f"{'':32}" + "".join(f"{column:>9}" for column in columns))
    for heading, counts in rows.items():
        print(f"{heading:32}" + "".join(f"{counts[column]:9}" for column in columns))
    return int(any(counts["failed"] for counts in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
