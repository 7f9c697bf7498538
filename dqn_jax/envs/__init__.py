"""envpool and gymnasium environments behind one protocol."""
