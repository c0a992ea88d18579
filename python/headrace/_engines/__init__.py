"""The seams of other libraries and engines."""
