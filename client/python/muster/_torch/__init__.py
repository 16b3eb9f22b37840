"""Reads a user's PyTorch objects. Only a job that has some imports this, and with it PyTorch."""
