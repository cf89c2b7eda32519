"""What each kind of report says, as blocks that every format can draw."""
