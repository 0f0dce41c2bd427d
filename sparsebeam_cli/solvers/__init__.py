"""Arrays in, arrays out: no acoustics here."""
