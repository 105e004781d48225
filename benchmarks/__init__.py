"""Side-by-side timings and accuracy."""
