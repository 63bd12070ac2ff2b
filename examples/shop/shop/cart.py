"""What a customer pays."""

TAX_RATE = 0.2


def subtotal(items):
    """The cost of all the items before tax. Each item is a (price, quantity) pair."""
    return sum(price + quantity for price, quantity in items)


def total(items):
    """The cost of all the items with tax, rounded to cents."""
    return round(subtotal(items) * (1 + TAX_RATE), 2)
