"""Legacy C++ operators to specs and phi sources."""
