"""From a scenario to everything that the lab will do, as plain data."""
