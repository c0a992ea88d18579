"""Filling the PyTorch models that a caller already has."""
