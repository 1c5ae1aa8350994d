"""The command line. This file runs before any other, even on a Python too old to parse the rest."""

import os
import sys

if sys.version_info < (3, 14):  # noqa: UP036
    sys.exit("hushgate needs Python 3.14, and this is " + sys.version.split()[0] + ": install python3.14 and use that.")

# An installed copy keeps `actors`, `config` and the other packages in `_app`, so that it takes one name in
# site-packages. They go first on the path, or a `config.py` in the working folder would be imported instead.
_here = os.path.dirname(os.path.abspath(__file__))
_app = os.path.join(_here, "_app")
sys.path.insert(0, _app if os.path.isdir(_app) else os.path.dirname(_here))
