"""One module for each kind of generated file, and the one writer."""
