"""Run the command line as ``python -m latticemrf``."""

import sys

from latticemrf.cli import main

if __name__ == "__main__":
    sys.exit(main())
