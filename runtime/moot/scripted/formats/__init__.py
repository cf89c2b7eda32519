"""The server side of each wire format. It shares no code with the adapters that it is used to test."""
