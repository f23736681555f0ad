"""The `colloca` process."""

import gc
import os
import sys


def main() -> None:
    # Imports make many objects that last. Searching them for cycles, and freeing them one by one at the end,
    # would slow a short solve.
    gc.set_threshold(200_000)
    from colloca.cli.main import app

    try:
        app(prog_name="colloca")
    except SystemExit as leaving:
        if not isinstance(leaving.code, int) or "jax" in sys.modules:  # JAX has devices and peers to part from
            raise
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(leaving.code)


if __name__ == "__main__":
    main()
