"""`python -m colloca`."""

from colloca.cli.main import app

app(prog_name="colloca")
