"""A load that the ranks of a process group do together."""
