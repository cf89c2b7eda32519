import pytest

from moot_actors.council.grounding import is_ungrounded
from support.results import source

CONTEXT = """\
=== shop/cart.py ===
 10   def total(items, tax_rate):
 11 -     return sum(item.price for item in items)
 12 +     subtotal = sum(
 13 +         item.price * item.count for item in items)
 14 +     return subtotal * tax_rate
"""


@pytest.mark.parametrize(
    "summary",
    [
        "`apply_discount(items)` runs before tax.",
        "The line `subtotal = eval(items)` is dangerous.",
        "Use a decimal. Also, `item.weight` is read twice.",
        "This is wrong:\n```python\nreturn round_up(subtotal)\n```",
        "`if not is_open(items): return` skips the tax.",
    ],
)
def test_a_quote_of_absent_code_is_ungrounded(summary):
    assert is_ungrounded(source("m/a", summary), CONTEXT)


@pytest.mark.parametrize(
    "summary",
    [
        "No code is quoted, and apply_discount is only mentioned.",
        "`subtotal = sum(item.price * item.count for item in items)` overflows.",
        "`sum(item.price ...)` was removed.",
        "`total()` in `shop/cart.py` ignores `taxRate`.",
        "`total([], 'free shipping')` gives 0.",
        "Use `math.fsum(prices)` here.",
        "`math.fsum(prices)` would be more exact.",
        "Callers in `api/orders.py` break.",
        "It never calls `validate_items()`.",
        "Floats are inexact, e.g. `round(0.1 + 0.2)`.",
        "An empty list gives `None`, and then a `TypeError`.",
        "应该使用 `Decimal(tax_rate)`。",
    ],
)
def test_real_quotes_remedies_and_examples_are_not(summary):
    assert not is_ungrounded(source("m/a", summary, fix="`brand_new(code)`"), CONTEXT)


def test_with_no_context_nothing_is_ungrounded():
    assert not is_ungrounded(source("m/a", "`apply_discount(items)` runs twice."), " \n")
