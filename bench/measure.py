"""Runs a command in a project of its own, and tells what it cost."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    seconds: float
    resident_mib: int
    cpu_seconds: float


@dataclass
class Project:
    folder: Path

    @property
    def landing(self) -> Path:
        return self.folder / "landing"

    def clone(self, folder: Path) -> "Project":
        """Hard links will do, as no file of a lake is changed in place."""
        return Project(Path(shutil.copytree(self.folder, folder, copy_function=os.link)))

    def run(self, *command: str | Path) -> Cost:
        # What the last contender left unwritten is not this one's cost.
        os.sync()
        # A process starts with its parent's peak memory as its own, so a small one stands between.
        measured = subprocess.run(
            [sys.executable, __file__, *command], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if measured.returncode:
            sys.exit(f"{command} failed:\n{measured.stderr}")
        seconds, resident_kib, cpu_seconds = measured.stdout.split()
        return Cost(float(seconds), int(resident_kib) >> 10, float(cpu_seconds))

    def last_line_of(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.folder, text=True).splitlines()[-1]


if __name__ == "__main__":
    started = time.monotonic()
    _, failed, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
    print(time.monotonic() - started, used.ru_maxrss, used.ru_utime + used.ru_stime)
    sys.exit(bool(failed))
