"""Text to SymPy expressions and places, with errors that point at the text."""
