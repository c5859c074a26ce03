"""The model's own process, so that the screen never waits for it and outlives its crashes."""
