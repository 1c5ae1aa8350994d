"""Figures, their targets, and the machine that they were taken on."""

import math
import os
import platform
import sqlite3
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_ROW = "{:<11} {:<54} {:>9} {:<9} {:<9} {}"


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank, so always a real sample: of fewer than 100, the 99th is the worst."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def skipped(what: str) -> None:
    print(f"skipped: {what}", file=sys.stderr)


def machine() -> dict[str, object]:
    return {
        "cpu": _cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "filesystem": _filesystem(),
        "system": platform.system(),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "load": round(os.getloadavg()[0], 2),
    }


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def _filesystem() -> str:
    """Of the data folders. On tmpfs a flush is free, which flatters every figure."""
    folder = Path(tempfile.gettempdir()).resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    return sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1].fstype if mounts else "unknown"


def print_header(facts: dict[str, object]) -> None:
    hardware = "{cpu}, {cores} cores, {memory_gb} GB, {filesystem}; {system}, Python {python}, SQLite {sqlite}"
    print(f"{hardware.format(**facts)}; load average {facts['load']}\n")
    print(_ROW.format("MEASURE", "WHAT", "RESULT", "", "TARGET", "").rstrip(), flush=True)


def print_row(measure: str, figure: Figure) -> None:
    limits = (("<=", figure.at_most), (">=", figure.at_least))
    target = "".join(f"{sign} {limit:,}" for sign, limit in limits if limit is not None)
    verdict = {True: "ok", False: "MISSED", None: ""}[figure.met]
    digits = 0 if isinstance(figure.value, int) or figure.value >= 100 else 1 if figure.value >= 10 else 2
    value = f"{figure.value:,.{digits}f}"
    print(_ROW.format(measure, figure.name, value, figure.unit, target, verdict).rstrip(), flush=True)
