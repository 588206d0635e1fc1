"""Who is calling, and whether they may: keys, tokens, sign-in, origins and rate limits."""
