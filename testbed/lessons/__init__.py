"""The lessons of `fabriclab learn`, which `cli.learn` calls: scenario → run → findings → page.

Replaying a recording must work without Linux. So only `live`, `record`, `arm` and `topics` may
import Mininet or an engine, even indirectly.
"""
