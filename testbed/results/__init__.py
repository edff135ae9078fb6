"""From the lab's records to tables and a summary, in production units."""
