"""`python -m pqfeed` is the `pqfeed` command."""

from ._command import main

if __name__ == "__main__":
    main()
