"""The code that runs as root. Nothing here reads from the network.

Whatever these modules import is loaded as root too. tests/supervisor/test_root.py holds the list.
"""
