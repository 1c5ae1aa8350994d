"""A measure is a module with a docstring and `measure(options)`, which yields figures."""

import argparse
import importlib
import json
import pkgutil
import signal
import sys
from pathlib import Path

import benchmarks
from benchmarks import alerts, report
from tests.support.process import Failed

_NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
_MODULES = {name: importlib.import_module(f"benchmarks.{name}") for name in _NAMES}
MEASURES = {name: module for name, module in _MODULES.items() if hasattr(module, "measure")}


def _options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<12}{module.__doc__.splitlines()[0]}" for name, module in MEASURES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures hushgate on this machine. Exits non-zero if a target is missed or a measure fails.",
        epilog=f"measures:\n{listing}\n\nData folders are made in TMPDIR, which should be on a real disk.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every measure")
    parser.add_argument("--alerts", nargs="+", type=Path, default=[], metavar="FILE", help=alerts.WHERE)
    for module in MEASURES.values():
        if hasattr(module, "add_options"):
            module.add_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    if missing := [path for path in options.alerts if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    return options


def main() -> int:
    options = _options()
    # Unwinding stops the processes that a measure started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    machine = report.machine()
    if not options.json:
        report.print_header(machine)
    rows, failures = [], {}
    for name in options.names or MEASURES:
        try:
            for figure in MEASURES[name].measure(options):
                rows.append({"measure": name, **figure._asdict(), "met": figure.met})
                if not options.json:
                    report.print_row(name, figure)
        except Failed as failure:
            failures[name] = str(failure)
            print(f"{name} failed: {failure}", file=sys.stderr)
    if options.json:
        print(json.dumps({"machine": machine, "figures": rows, "failures": failures}, indent=2))
    return int(bool(failures) or any(row["met"] is False for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
