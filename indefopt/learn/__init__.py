"""The fit loop, the fitted form, estimators, selection and probabilities."""
