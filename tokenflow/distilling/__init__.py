"""Distilling a vocabulary from all frequent substrings, phrases included, after TokenMonster.

`candidates` mines the pool, `schedule` lists the passes, and `passes` carries one out.
"""
