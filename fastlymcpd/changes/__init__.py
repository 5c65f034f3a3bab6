"""Changes: plan, describe, approve, apply and undo writes, and keep them in a store."""
