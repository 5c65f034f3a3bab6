"""The kernel layers that confine a child."""
