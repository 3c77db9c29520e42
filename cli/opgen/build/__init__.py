"""Compiling generated code in the cache, and loading it."""
