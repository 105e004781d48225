"""Trains 36 models on scikit-learn's diabetes data, and blends them."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import jaxagg

models = {
    **{f"ridge_{a}": Ridge(a) for a in (0.001, 0.01, 0.1, 0.3, 1, 3)},
    **{f"lasso_{a}": Lasso(a) for a in (0.03, 0.1, 0.3, 1)},
    **{f"knn_{k}": KNeighborsRegressor(k) for k in (3, 5, 10, 20, 40)},
    **{f"svr_{c}_{g}": SVR(C=c, gamma=g) for c in (30, 100, 300) for g in (3, 10, 30)},
    **{f"tree_{d}": DecisionTreeRegressor(max_depth=d, random_state=0) for d in (2, 3, 5)},
}
for depth in (2, 4, 6):
    options = {"n_estimators": 40, "max_depth": depth, "random_state": 0}
    models[f"forest_{depth}"] = RandomForestRegressor(**options)
    models[f"extra_{depth}"] = ExtraTreesRegressor(**options)
    models[f"boost_{depth}"] = GradientBoostingRegressor(**options)

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
held_out = {name: cross_val_predict(model, X, y) for name, model in models.items()}
test = {name: model.fit(X, y).predict(X_test) for name, model in models.items()}

blend, best = jaxagg.combine(held_out, y), jaxagg.combine(held_out, y, "best")
print(blend, end="\n\n")
for label, fit in [("blend", blend), (f"best single ({best.names[best.weights.argmax()]})", best)]:
    print(f"Test RMSE, {label}: {np.sqrt(np.mean((fit.predict(test) - y_test) ** 2)):.2f}")
