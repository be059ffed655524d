"""The checks behind each lesson's exercises."""
