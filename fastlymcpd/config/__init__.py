"""The typed settings: defaults < TOML file < environment < flags."""
