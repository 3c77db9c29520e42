"""Graphs as fused loop nests, the same for every backend."""
