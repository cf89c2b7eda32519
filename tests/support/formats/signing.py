"""What vouches for a model's reasoning, in the formats that sign it."""


def signature(completion):
    """Valid base64, as Gemini's is."""
    return f"signed/{completion.id:0>13}"
