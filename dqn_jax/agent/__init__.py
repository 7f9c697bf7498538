"""Networks, losses, the update and exploration, as pure functions."""
