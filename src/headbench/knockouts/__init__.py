"""Knocking heads out, and measuring what breaks."""
