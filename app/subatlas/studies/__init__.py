"""Analyses that read the store as well as a snapshot: evaluation, change over time and bots."""
