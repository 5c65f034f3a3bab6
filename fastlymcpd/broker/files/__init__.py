"""The files of `--input-dir`: opening them safely, sending them, and keeping their contents from the snippet."""
