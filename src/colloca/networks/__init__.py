"""Trial functions, their derivatives and their combinations."""
