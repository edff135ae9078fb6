"""Plumbing that every other package uses: errors, units, progress, files and processes."""
