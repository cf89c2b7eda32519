import unittest

from bills import split_bill

# Has unittest leave out the traceback, which a newcomer could take for a crash of Moot.
__unittest = True


class SplitBill(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split_bill(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split_bill(1000, 3)), 1000)
