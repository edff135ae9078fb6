"""`fabriclab validate`: laws and hardware results, rerun on real packets."""
