"""Keeps one listener serving, as the service user. What runs before the drop is in root/."""
