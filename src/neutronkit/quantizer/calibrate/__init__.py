"""What values each tensor takes: profiles, histograms and ranges."""
