"""Helpers that every other package uses: errors, atomic files, names and progress reporting."""
