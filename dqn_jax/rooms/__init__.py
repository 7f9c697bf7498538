"""Tabular Q-learning on rooms joined by doors."""
