"""The error estimate against the true error, on random problems whose answers are known by other means."""
