"""Offline evaluation of the recommenders and embeddings against ground truth."""
