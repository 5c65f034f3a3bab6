"""What an operator stops things with: freezes and blocks, and the list of running jobs."""
