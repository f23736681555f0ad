"""The `colloca` process."""

import gc
import io
import os
import signal
import sys
import time

INTERRUPTED = 130  # as a shell reports it


def _quit(*_: object) -> None:
    """A KeyboardInterrupt that lands in an import can come out as any error, with a traceback."""
    os.write(2, b"\nInterrupted.\n")
    os._exit(INTERRUPTED)


def _use_utf8() -> None:
    """Files and pipes get UTF-8, as tables are read. A terminal keeps its encoding, and escapes what that lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            if stream.isatty():
                stream.reconfigure(errors="backslashreplace")
            else:
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")


def main() -> None:
    started = time.perf_counter()
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _quit)
    _use_utf8()
    # Imports make many objects that last. Searching them for cycles, and freeing them one by one at the end,
    # would slow a short solve.
    gc.set_threshold(200_000)
    from colloca.cli.main import app

    try:
        app(prog_name="colloca", obj=started)
    except SystemExit as leaving:
        if not isinstance(leaving.code, int) or "jax" in sys.modules:  # JAX has devices and peers to part from
            raise
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(leaving.code)


if __name__ == "__main__":
    main()
