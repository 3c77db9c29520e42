// Paddle's XPU headers include this file, and need nothing from it.
