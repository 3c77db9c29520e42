"""Legacy operators, Python composite rules and Paddle trees as specs."""
