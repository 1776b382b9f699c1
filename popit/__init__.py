"""The package that implements the PopIt3 scripts. docs/architecture.md describes its subpackages."""

import sys

if not sys.platform.startswith("linux"):  # The stores depend on Linux file locks and leases.
    print(
        f"popit3: PopIt3 runs only on Linux, and this is {sys.platform}. Use a Linux machine or container.",
        file=sys.stderr,
    )
    raise SystemExit(2)
