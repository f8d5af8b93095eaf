"""The compiled part of a replay: routing, admission, steps and caches. It knows no physics."""
