"""A convolutional variational autoencoder for 28 x 28 pictures."""

import argparse
import copy
from collections import OrderedDict, defaultdict

import numpy as np
import torch
import torch.nn.functional as F
import torch.utils.data
from torch import nn, optim
from torch.autograd import Variable
from torch.distributions import Bernoulli, Normal, kl_divergence
from torchvision.utils import make_grid, save_image

parser = argparse.ArgumentParser()
parser.add_argument("npz")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--limit", type=int)
parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
args = parser.parse_args()
device = torch.device(args.device)
LATENT = 8
torch.manual_seed(0)


class Digits(torch.utils.data.Dataset):
    def __init__(self, images):
        self.images = torch.FloatTensor(images).div_(255).unsqueeze(1)

    def __len__(self):
        return self.images.shape[0]

    def __getitem__(self, idx):
        if torch.is_tensor(idx):
            idx = idx.tolist()
        return {"image": (self.images[idx] > 0.5).type(torch.FloatTensor), "index": idx}


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            OrderedDict(
                conv=nn.Conv2d(1, 8, 4, stride=2, padding=1),
                norm=nn.BatchNorm2d(8),
                act=nn.LeakyReLU(0.2, inplace=True),
                flat=nn.Flatten(),
            )
        )
        with torch.no_grad():
            hidden = int(np.prod(self.encoder(torch.zeros(2, 1, 28, 28)).shape[1:]))
        self.fc_mu, self.fc_logvar = nn.Linear(hidden, LATENT), nn.Linear(hidden, LATENT)
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, hidden),
            nn.ReLU(True),
            nn.Unflatten(1, (8, 14, 14)),
            nn.ConvTranspose2d(8, 1, 3, stride=2, padding=1, output_padding=1),
        )

    def encode(self, x):
        h = self.encoder(x)
        return self.fc_mu(h), self.fc_logvar(h).clamp(-10, 10)

    def reparameterize(self, mu, logvar):
        std = logvar.mul(0.5).exp_()
        eps = Variable(std.data.new(std.size()).normal_())
        return eps.mul(std).add_(mu) if self.training else mu

    def forward(self, x):
        mu, logvar = self.encode(x)
        return torch.sigmoid(self.decoder(self.reparameterize(mu, logvar))), mu, logvar


def loss_function(recon, x, mu, logvar):
    bce = F.binary_cross_entropy(recon.view(-1, 784), x.view(-1, 784), reduction="sum")
    kld = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
    return bce, kld


def elbo(model, x):
    mu, logvar = model.encode(x)
    q = Normal(mu, torch.exp(0.5 * logvar))
    prior = Normal(torch.zeros_like(mu), 1.0)
    likelihood = torch.distributions.Independent(Bernoulli(logits=model.decoder(q.rsample())), 3)
    return likelihood.log_prob(x) - kl_divergence(q, prior).sum(-1)


arrays = np.load(args.npz)
train_set = Digits(arrays["train_images"][: args.limit])
test_set = Digits(arrays["test_images"][: args.limit])
train_loader = torch.utils.data.DataLoader(train_set, batch_size=32, shuffle=True, drop_last=True)
test_loader = torch.utils.data.DataLoader(test_set, batch_size=64)

model = VAE().to(device)
print("parameters:", sum(np.prod(p.size()) for p in model.parameters()))
ema = copy.deepcopy(model).requires_grad_(False).eval()
optimizer = optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=5e-3)
scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", factor=0.5, patience=2)
history = defaultdict(list)

for epoch in range(args.epochs):
    model.train()
    beta = min(1.0, (epoch + 1) / 2)
    for batch in train_loader:
        x = batch["image"].to(device)
        recon, mu, logvar = model(x)
        bce, kld = loss_function(recon, x, mu, logvar)
        loss = (bce + beta * kld) / len(x)
        assert not torch.isnan(loss)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_value_(model.parameters(), 50)
        optimizer.step()
        for average, current in zip(ema.state_dict().values(), model.state_dict().values()):
            if average.dtype.is_floating_point:
                torch.lerp(average, current, 0.5, out=average)
        history["loss"].append(loss.detach().cpu())

    with torch.no_grad():
        test_loss = -torch.cat([elbo(ema, b["image"].to(device)) for b in test_loader]).mean()
    scheduler.step(test_loss)
    print(f"epoch {epoch}, train {np.mean(history['loss'][-5:]):.2f}, test {test_loss:.2f}")

with torch.no_grad():
    x = next(iter(test_loader))["image"][:8].to(device)
    save_image(torch.cat([x, ema(x)[0]]).cpu(), "reconstruction.png", nrow=8)
    start, end = ema.encode(x)[0][:2]
    path = torch.stack([start + (end - start) * t for t in torch.linspace(0, 1, 6)])
    grid = make_grid(ema.decoder(path).sigmoid(), nrow=3, normalize=True, pad_value=1)
    print("grid:", np.transpose(grid.cpu().numpy(), (1, 2, 0)).shape)
    save_image(grid, "path.png")
torch.save({"state_dict": ema.state_dict(), "history": torch.tensor(history["loss"])}, "vae.pth")
print(f"result: {test_loss:.2f}")
