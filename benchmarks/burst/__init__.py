"""The top of the hour: many daily schedules that are all due at one instant."""
