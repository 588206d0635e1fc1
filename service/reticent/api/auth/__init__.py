"""Who is calling, and whether they may: API keys, signed tokens, origins and rate limits."""
