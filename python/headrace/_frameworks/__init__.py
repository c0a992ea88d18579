"""Each framework's types, devices and allocator."""
