"""Candidates in; an error estimate and a diagnosis out."""
