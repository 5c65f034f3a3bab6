"""The steps of make_packages.py."""
