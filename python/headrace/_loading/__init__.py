"""From a path to tensors, in any framework."""
