"""The listener's memory and CPU time, shared fairly among callers."""
