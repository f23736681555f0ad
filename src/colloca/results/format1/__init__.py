"""All that is kept only so that runs of format 1, from Colloca 0.1, go on giving their values."""
