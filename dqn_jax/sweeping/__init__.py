"""Seeds × settings, on this machine or on Ray."""
