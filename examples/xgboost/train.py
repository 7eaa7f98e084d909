"""Trains XGBoost on a Dask dataframe, on the workers' GPUs where they have any.

It starts a cluster, unless it is given a scheduler file. It needs `pip install '.[distributed]'`,
`xgboost` and `scikit-learn`.
"""

import argparse

import dask.dataframe as dd
import numpy as np
import pandas as pd
from xgboost import dask as dxgb

from cudacluster import Client

PARTITIONS_FOR_EACH_WORKER = 4


def make_partition(seed, n_rows):
    """The label says whether a point lies in a circle."""
    x, y = np.random.default_rng(seed).uniform(-1, 1, size=(2, n_rows))
    return pd.DataFrame({"x": x, "y": y, "label": (np.hypot(x, y) < 0.8).astype(int)})


def load(client, arguments):
    if arguments.data is not None:
        return dd.read_parquet(arguments.data)
    seeds = range(PARTITIONS_FOR_EACH_WORKER * len(client.nthreads()))
    return dd.from_map(make_partition, seeds, n_rows=arguments.rows // len(seeds))


def choose_device(client):
    """Each worker sees its own GPU first, so "cuda" needs no number."""
    workers = client.scheduler_info()["workers"].values()
    return "cuda" if all(worker["device"] == "cuda" for worker in workers) else "cpu"


def make_matrix(client, table, reference=None):
    features = table.drop(columns="label")
    return dxgb.DaskQuantileDMatrix(client, features, table["label"], ref=reference)


def train(client, table, device, n_rounds):
    """Returns the model, and its accuracy on rows that it was not trained on."""
    training, held_out = client.persist(table.random_split([0.8, 0.2], random_state=0))
    matrix = make_matrix(client, training)
    output = dxgb.train(
        client,
        {"objective": "binary:logistic", "tree_method": "hist", "device": device},
        matrix,
        num_boost_round=n_rounds,
        evals=[(make_matrix(client, held_out, reference=matrix), "held_out")],
        early_stopping_rounds=5,
        verbose_eval=False,
    )
    chances = dxgb.predict(client, output, held_out.drop(columns="label"))
    return output["booster"], ((chances > 0.5) == held_out["label"]).mean().compute()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", nargs="?", help="Parquet files of numbers, with a `label` of 0 or 1"
    )
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to make up without data")
    parser.add_argument("--rounds", type=int, default=50, help="the most rounds of boosting")
    parser.add_argument("--model", help="where to save the model, such as model.json")
    parser.add_argument("--scheduler-file", help="the file of a cluster to join")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    with Client(scheduler_file=arguments.scheduler_file) as client:
        client.wait_for_workers(1)
        device = choose_device(client)
        model, accuracy = train(client, load(client, arguments), device, arguments.rounds)
    print(f"{model.num_boosted_rounds()} rounds on {device}, accuracy {accuracy:.3f}")
    if arguments.model is not None:
        model.save_model(arguments.model)


if __name__ == "__main__":
    main()
