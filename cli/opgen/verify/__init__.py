"""Testing and timing compiled ops."""
