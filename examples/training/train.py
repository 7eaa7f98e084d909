"""Trains a small network with PyTorch's DistributedDataParallel, on all of a cluster's workers.

Each epoch is one gang. Kill a worker at any time, by a process id that is printed: the worker is
replaced, its shard is made again, the epoch starts over, and the final weights are the same.

It starts a cluster, unless it is given a scheduler file. It needs `torch`.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn

from cudacluster import Client

BATCH_SIZE = 128


def make_shard(seed, n_rows, device):
    """The label says whether a point lies in a circle."""
    points = 2 * torch.rand(n_rows, 2, generator=torch.Generator().manual_seed(seed)) - 1
    return points.to(device), (points.norm(dim=1) < 0.8).long().to(device)


def make_model():
    return nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2))


def take_step(model, optimizer, points, labels):
    """Returns how many of the labels the model had right."""
    scores = model(points)
    optimizer.zero_grad()
    nn.functional.cross_entropy(scores, labels).backward()
    optimizer.step()
    return (scores.argmax(dim=1) == labels).sum()


def run_epoch(shard, weights):
    """Runs on each member of the gang. It is ordinary code for `torch.distributed`."""
    dist.init_process_group()
    points, labels = shard
    model = make_model().to(points.device)
    model.load_state_dict(weights)
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.3)
    batches = zip(points.split(BATCH_SIZE), labels.split(BATCH_SIZE))
    n_right = sum(take_step(parallel, optimizer, *batch) for batch in batches)
    dist.all_reduce(n_right)
    if dist.get_rank() != 0:
        return None
    return model.cpu().state_dict(), n_right.item() / (len(labels) * dist.get_world_size())


def train(client, n_rows, n_epochs):
    """The weights come back after each epoch, so a death costs no more than that epoch."""
    workers = client.scheduler_info()["workers"].values()
    device = "cuda" if all(worker["device"] == "cuda" for worker in workers) else "cpu"
    seeds = range(len(workers))
    shards = client.map(make_shard, seeds, n_rows=n_rows // len(seeds), device=device)
    torch.manual_seed(0)
    weights = make_model().state_dict()
    for epoch in range(n_epochs):
        weights, accuracy = client.submit_gang(run_epoch, shards, weights=weights)[0].result()
        print(f"epoch {epoch}: accuracy {accuracy:.3f}", flush=True)
    return weights


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="rows to make up")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--model", help="where to save the weights, such as model.pt")
    parser.add_argument("--scheduler-file", help="the file of a cluster to join")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    with Client(scheduler_file=arguments.scheduler_file) as client:
        client.wait_for_workers(1)
        print("the workers' process ids:", *client.run(os.getpid).values(), flush=True)
        weights = train(client, arguments.rows, arguments.epochs)
    if arguments.model is not None:
        torch.save(weights, arguments.model)


if __name__ == "__main__":
    main()
