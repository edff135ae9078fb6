"""From a scenario to everything that the lab will do, as plain data.

`outline` checks a scenario and decides what it can cheaply, and `build` expands that into a
`contract.plan.Plan`. `runner` calls the two in turn.
"""
