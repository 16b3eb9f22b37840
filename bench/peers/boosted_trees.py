"""Boosted trees on one thread: boosted_trees.py TASK TRAIN TEST SECONDS.

It prints the test error of LightGBM and CatBoost with their defaults, and of LightGBM tuned by
Optuna for SECONDS.
"""

import json
import sys
import time
from collections.abc import Callable

import catboost
import lightgbm
import numpy as np
import optuna
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold

# A table of fewer rows is tuned on all five folds, and a larger one on the first.
SMALL_TABLE = 5000

type Model = lightgbm.LGBMModel | catboost.CatBoost


class Problem:
    """A table's rows, with text as categories and classes as their indexes."""

    def __init__(self, task: str, train_path: str, test_path: str) -> None:
        train, test = pd.read_parquet(train_path), pd.read_parquet(test_path)
        rows = pd.concat([train, test], ignore_index=True)
        target = rows.pop("target")
        self.classes = target.nunique() if task == "classification" else 0
        y = pd.factorize(target, sort=True)[0] if self.classes else target.to_numpy()
        rows.columns = [f"f{number}" for number in range(rows.shape[1])]
        self.text = list(rows.select_dtypes(exclude="number").columns)
        rows = rows.astype(dict.fromkeys(self.text, "category"))
        self.x, self.test_x = rows.iloc[: len(train)], rows.iloc[len(train) :]
        self.y, self.test_y = y[: len(train)], y[len(train) :]

    def error(self, model: Model, x: pd.DataFrame, y: np.ndarray) -> float:
        """RMSE, 1 - AUC for two classes, and log loss for more."""
        if not self.classes:
            return float(metrics.root_mean_squared_error(y, model.predict(x)))
        probabilities = model.predict_proba(x)
        if self.classes == 2:
            return 1 - float(metrics.roc_auc_score(y, probabilities[:, 1]))
        return float(metrics.log_loss(y, probabilities, labels=range(self.classes)))

    def lightgbm(self, **settings: float) -> Model:
        kind = lightgbm.LGBMClassifier if self.classes else lightgbm.LGBMRegressor
        return kind(n_jobs=1, verbose=-1, **settings)


def default_lightgbm(problem: Problem) -> Model:
    return problem.lightgbm().fit(problem.x, problem.y)


def default_catboost(problem: Problem) -> Model:
    kind = catboost.CatBoostClassifier if problem.classes else catboost.CatBoostRegressor
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    return model.fit(problem.x, problem.y, cat_features=problem.text)


def tuned_lightgbm(problem: Problem, seconds: float) -> Model:
    """The last trial's overrun, and the refit on all the rows, come on top of `seconds`."""
    splitter = (StratifiedKFold if problem.classes else KFold)(5, shuffle=True, random_state=0)
    folds = list(splitter.split(problem.x, problem.y))[: 5 if len(problem.x) < SMALL_TABLE else 1]

    def objective(trial: optuna.Trial) -> float:
        settings = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.2, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 200, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 1, 64, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
            "subsample": trial.suggest_float("subsample", 0.7, 1),
            "reg_lambda": trial.suggest_float("reg_lambda", 1e-4, 2, log=True),
        }
        errors, trees = [], []
        for fit, held in folds:
            x, y = problem.x.iloc[held], problem.y[held]
            model = problem.lightgbm(n_estimators=5000, subsample_freq=1, **settings)
            stopping = lightgbm.early_stopping(50, verbose=False)
            model.fit(problem.x.iloc[fit], problem.y[fit], eval_X=x, eval_y=y, callbacks=[stopping])
            errors.append(problem.error(model, x, y))
            trees.append(model.best_iteration_)
        trial.set_user_attr("trees", round(float(np.mean(trees))))
        return float(np.mean(errors))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.enqueue_trial(
        {"learning_rate": 0.1, "num_leaves": 31, "min_child_samples": 20}
        | {"colsample_bytree": 1, "subsample": 1, "reg_lambda": 1e-4}
    )
    study.optimize(objective, timeout=seconds)
    trees = study.best_trial.user_attrs["trees"]
    model = problem.lightgbm(n_estimators=trees, subsample_freq=1, **study.best_params)
    return model.fit(problem.x, problem.y)


def main() -> None:
    task, train, test, seconds = sys.argv[1:]
    problem = Problem(task, train, test)
    peers: dict[str, Callable[[Problem], Model]] = {
        "lightgbm": default_lightgbm,
        "catboost": default_catboost,
        "tuned": lambda problem: tuned_lightgbm(problem, float(seconds)),
    }
    for name, fit in peers.items():
        start = time.perf_counter()
        error = problem.error(fit(problem), problem.test_x, problem.test_y)
        print(json.dumps({"name": name, "error": error, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
