"""Statistics as functions on arrays: AUC, intervals, logistic fits and test martingales."""
