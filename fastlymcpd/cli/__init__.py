"""One module per command. They wire the parts together and hold no logic."""
