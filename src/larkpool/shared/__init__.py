"""What more than one daemon needs."""
