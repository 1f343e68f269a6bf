"""Train a CNN on MNIST."""

import argparse
import random
import time

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, kernel_size=5)
        self.conv2 = nn.Conv2d(8, 16, kernel_size=5)
        self.drop = nn.Dropout2d(0.1)
        self.fc1 = nn.Linear(256, 64)
        self.fc2 = nn.Linear(64, 10)
        for m in self.modules():
            if isinstance(m, (nn.Conv2d, nn.Linear)):
                nn.init.kaiming_normal_(m.weight, nonlinearity="relu")
                m.bias.data.fill_(0.0)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv1(x), 2), inplace=True)
        x = F.relu(F.max_pool2d(self.drop(self.conv2(x)), 2))
        x = x.view(-1, x.size()[1:].numel())
        x = F.dropout(F.relu(self.fc1(x)), p=0.1, training=self.training)
        return F.log_softmax(self.fc2(x), dim=1)


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    torch.cuda.manual_seed_all(seed)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False


def train(model, device, loader, optimizer, epoch):
    model.train()
    running_loss = 0.0
    for batch_idx, (data, target) in enumerate(loader):
        data, target = data.to(device, non_blocking=True), target.to(device)
        optimizer.zero_grad()
        loss = F.nll_loss(model(data), target)
        loss.backward()
        optimizer.step()
        running_loss += loss.item() * data.size(0)
        if batch_idx % 100 == 0:
            print(f"Epoch {epoch} [{batch_idx * len(data)}/{len(loader.dataset)}] {loss:.4f}")
    return running_loss / len(loader.dataset)


@torch.no_grad()
def evaluate(model, device, loader):
    model.eval()
    correct = 0
    confusion = torch.zeros(10, 10, dtype=torch.long)
    for data, target in loader:
        data, target = data.to(device), target.to(device)
        _, predicted = torch.max(model(data).data, 1)
        correct += predicted.eq(target.view_as(predicted)).cpu().sum()
        for t, p in zip(target.view(-1).cpu(), predicted.view(-1).cpu()):
            confusion[t.long(), p.long()] += 1
    return 100.0 * correct / len(loader.dataset), confusion


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", default="./data")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--no-cuda", action="store_true")
    args = parser.parse_args()

    seed_everything(1)
    torch.set_num_threads(1)
    if torch.cuda.is_available() and not args.no_cuda:
        device = torch.device("cuda")
    elif torch.backends.mps.is_available():
        device = torch.device("mps")
    else:
        device = torch.device("cpu")
    print(f"version {torch.__version__}, {device}, {torch.get_num_threads()} threads")

    transform = transforms.Compose(
        [transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))]
    )
    full = datasets.MNIST(root=args.data, train=True, download=True, transform=transform)
    test_set = datasets.MNIST(args.data, train=False, transform=transform)
    print("shape:", full.data.shape, "classes:", full.classes[:2])
    print("counts:", torch.bincount(full.targets).tolist())
    print(f"mean: {full.data.float().mean() / 255:.4f}, first: {full[0][0].sum():.1f}")
    train_set, val_set = random_split(full, [0.9, 0.1], generator=torch.Generator().manual_seed(42))
    kwargs = {"batch_size": args.batch_size, "pin_memory": device.type == "cuda"}
    train_loader = DataLoader(train_set, shuffle=True, **kwargs)
    val_loader, test_loader = DataLoader(val_set, **kwargs), DataLoader(test_set, **kwargs)

    model = Net().to(device)
    print(model)
    print("parameters:", sum(p.numel() for p in model.parameters() if p.requires_grad))
    optimizer = optim.Adam(model.parameters(), lr=5e-3)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.7)

    best = 0
    for epoch in range(1, args.epochs + 1):
        start = time.time()
        loss = train(model, device, train_loader, optimizer, epoch)
        accuracy, _ = evaluate(model, device, val_loader)
        scheduler.step()
        print(f"loss {loss:.4f}, val {accuracy:.1f}%, {time.time() - start:.1f}s")
        print(f"lr: {scheduler.get_last_lr()[0]:.6f}")
        if accuracy > best:
            best = accuracy
            torch.save(model.state_dict(), "mnist_cnn.pt")

    model.load_state_dict(torch.load("mnist_cnn.pt", map_location=device, weights_only=True))
    accuracy, confusion = evaluate(model, device, test_loader)
    print("per class", np.round((confusion.diag() / confusion.sum(1)).numpy(), 2))
    print(f"result: {accuracy:.2f}")


if __name__ == "__main__":
    main()
