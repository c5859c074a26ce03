"""The screen. It holds no model: it asks the worker for whatever the current state calls for."""
