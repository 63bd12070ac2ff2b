import unittest

from shop.cart import subtotal, total


class CartTest(unittest.TestCase):
    def test_an_empty_cart_is_free(self):
        self.assertEqual(total([]), 0)

    def test_each_unit_is_charged(self):
        self.assertEqual(subtotal([(5, 3), (10, 1)]), 25)
