"""YAML specs as frozen records that keep their source positions."""
