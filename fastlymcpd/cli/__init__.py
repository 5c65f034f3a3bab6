"""One module per command, with its arguments, prompts and output. `app` wires together the parts that they run."""
