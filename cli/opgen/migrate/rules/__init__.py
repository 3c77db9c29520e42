"""Python composite rules to formulas."""
