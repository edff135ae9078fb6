"""What the planner tells the lab and what the lab answers, as typed data in emulated units."""
