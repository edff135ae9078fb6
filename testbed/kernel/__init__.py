"""The source of sch_fabric, our Linux qdisc. It is under the GPL, version 2: see COPYING.

No Python imports this package: `engines.module` compiles its C files.
"""
