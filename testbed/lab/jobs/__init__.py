"""Jobs at run time: what to send when, and when each is over. They do no I/O.

`lab.scheduling` finds every class here by the type of job in the plan that it `carries_out`.
"""
