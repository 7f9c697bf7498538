"""Reading runs. Nothing here writes to one."""
