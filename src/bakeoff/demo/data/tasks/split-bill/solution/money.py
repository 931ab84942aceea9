def split(cents, weights):
    """Share an amount in proportion to some whole-number weights."""
    total = sum(weights)
    shares = [cents * weight // total for weight in weights]
    order = sorted(range(len(weights)), key=lambda i: -(cents * weights[i] % total))
    for index in order[: cents - sum(shares)]:
        shares[index] += 1
    return shares
