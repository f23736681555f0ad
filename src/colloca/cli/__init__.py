"""The colloca command."""
