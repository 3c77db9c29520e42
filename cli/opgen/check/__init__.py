"""Rules over specs, generated files and Paddle trees."""
