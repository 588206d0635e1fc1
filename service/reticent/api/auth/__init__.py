"""Who is calling, and whether they may: keys, tokens, OpenID Connect, origins and rate limits."""
