"""The value types, Protocols, events, errors and outcome table that every other package shares."""
