"""What a peer remembers and decides. No I/O, clock or random source lives here."""
