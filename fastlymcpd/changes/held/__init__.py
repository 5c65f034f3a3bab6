"""The account as it would be if a plan's writes had been sent."""
