"""Runs a transformer one half-layer at a time. The only package that knows about architectures."""
