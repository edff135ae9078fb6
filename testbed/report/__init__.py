"""Self-contained HTML pages, drawn from what a run, a comparison or a sweep has saved.

`draw` is the way in. The lessons and the evidence build their own pages with `page` and `charts`.
"""
