"""What generated Python code runs on. It is copied into generated/, so it imports nothing from opgen."""
