"""Formulas as typed graphs: primitives, shapes, dtypes and derivatives."""
