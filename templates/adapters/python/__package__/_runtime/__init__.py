"""What every package that sessc writes has in common."""
