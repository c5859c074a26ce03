"""Timings of headbench and its peers. Run `python -m benchmarks --help` from the checkout."""
