"""A face is a way into Moot. What two faces need lies here, or in `host` and `doctor`."""
