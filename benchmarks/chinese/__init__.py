"""A Mandarin recall test set: model-written and model-labelled, with no human review.

A seeded generator composes six invented users' histories from the phrases in this folder. Four chat over
many sessions; two keep notes in one long session. Questions are of six kinds: terse, two-hop, spread,
long-reply, time and update. The users share phrases, so questions are not independent samples, and one
history is not a held-out set for another.
"""

from benchmarks.chinese.compose import histories

__all__ = ["histories"]
