"""Ways to turn values into integers that layers can code exactly."""
