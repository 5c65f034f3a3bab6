"""Who is calling, and which Fastly token acts for them."""
