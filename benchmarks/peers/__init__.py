"""The readers that run in Python. Each has a module, which imports only that reader."""
