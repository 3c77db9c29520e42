"""Jinja templates and the runtime headers that generated kernels share."""
