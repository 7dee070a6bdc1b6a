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
        log = self.folder.with_suffix(".log")
        with log.open("w") as output:
            started = time.monotonic()
            process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=subprocess.STDOUT)
            _, failed, used = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
        if failed:
            sys.exit(f"{command} failed:\n{log.read_text()}")
        return Cost(seconds, used.ru_maxrss >> 10)

    def last_line_of(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.folder, text=True).splitlines()[-1]
