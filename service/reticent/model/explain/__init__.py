"""What a model shows of its reasons: factors, effects, equations and each pair's vote."""
