"""Train the 1-norm SVM on scikit-learn's digits, with a similarity that is no kernel."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from indefopt import OneNormSVC, diagnose
from indefopt.similarities import Sigmoid

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = OneNormSVC(similarity=Sigmoid(), verbose=1).fit(X_train, y_train)

negative = diagnose(model.similarity_(X_train)).negative_mass
print(f"similarity         sigmoid, with {negative:.0%} of its spectrum's mass negative")
print(f"held-out accuracy  {model.score(X_test, y_test):.1%} of {len(y_test)} digits")
print(f"support size       {len(model.support_)} of {len(y_train)} training samples")
print(f"backend            {model.solutions_[0].backend}")
gaps = [solution.gap for solution in model.solutions_]
print(f"certified gap      {max(gaps):.1e} at worst in {len(gaps)} LPs")
