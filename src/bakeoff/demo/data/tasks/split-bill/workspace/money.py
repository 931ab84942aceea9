def split(cents, weights):
    """Share an amount in proportion to some whole-number weights."""
    total = sum(weights)
    return [round(cents * weight / total) for weight in weights]
