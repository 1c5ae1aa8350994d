"""Start the gateway: the same as `hushgate run`."""

import sys

from hushgate.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
