"""Self-contained HTML pages, drawn from what a run or a study has saved."""
