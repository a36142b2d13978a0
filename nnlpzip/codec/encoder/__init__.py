"""The encoder's choices. They decide which bytes are written and never what bytes mean, so any of them may change."""
