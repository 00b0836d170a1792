"""Side-by-side measurements, printed as ratios. Not in the wheel."""
