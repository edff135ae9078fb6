"""`fabriclab request`: from a comparison or a search to one page on which a change is approved.

`verb.ChangeRequest` is the way in.
"""
