"""The stages of a payload that keeps a relative bound."""
