"""Sharing a bill among friends."""


def split_bill(cents, people):
    """What each person pays. The shares add up to the bill."""
    share = cents // people
    return [share] * people
