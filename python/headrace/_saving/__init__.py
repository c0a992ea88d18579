"""From a framework's tensors to files."""
