"""Whatever calls the training loop more than once."""
