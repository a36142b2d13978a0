"""Rate control: finds the step that just meets a target."""
