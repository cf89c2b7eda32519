"""One module a wire format. Each builds a request and reads its events, with no I/O."""
