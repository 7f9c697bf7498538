"""The replay on the device: one ring of single frames, windows on it, and samplers."""
