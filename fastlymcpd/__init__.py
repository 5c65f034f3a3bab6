"""Lets AI agents work a Fastly account over MCP."""

__version__ = "0.2.0"
# The number after the dash in the version of a .deb or .rpm, whose build fills it in.
PACKAGE_RELEASE = ""
