"""The host side of training: the loop, evaluation and the run folder."""
