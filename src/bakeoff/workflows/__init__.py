"""What each command does, as functions that print nothing and return a `Result`."""
