"""Makes a snippet's Fastly calls: policy, request building, the HTTP client."""
