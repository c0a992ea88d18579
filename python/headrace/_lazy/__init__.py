"""PyTorch tensors whose bytes stay in the checkpoint until they have somewhere to go."""
