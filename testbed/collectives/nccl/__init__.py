"""How NCCL carries out a collective: its tuner, protocols, slots, trees and costs.

The constants are those of NCCL 2.30. docs/nccl.md describes the model and gives their sources.
"""
