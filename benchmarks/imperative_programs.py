"""Twenty imperative NumPy programs, with nothing in them for the sake of a compiler.

`PROGRAMS` gives each with a maker of its arguments, a size for tests and a size for timing.
"""
# ruff: noqa: E501

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr


def jacobi(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def heat_3d(u, alpha, steps):
    new = u.copy()
    for _ in range(steps):
        c = u[1:-1, 1:-1, 1:-1]
        new[1:-1, 1:-1, 1:-1] = c + alpha * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * c
        )
        u, new = new, u
    return u


def wave(shape0, courant, steps):
    previous, u = shape0.copy(), shape0.copy()
    probe = []
    for _ in range(steps):
        new = np.zeros(len(u))
        new[1:-1] = 2 * u[1:-1] - previous[1:-1] + courant**2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, new
        probe.append(u[len(u) // 3])
    return u, np.array(probe)


def fdtd(ex, ey, hz, steps):
    for t in range(steps):
        ey[0, :] = np.sin(0.1 * t)
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def relax_pressure(p, b, dx):
    for _ in range(20):
        pn = p.copy()
        p[1:-1, 1:-1] = (
            pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - dx**2 * b[1:-1, 1:-1]
        ) / 4
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def advance_velocity(f, u, v, dt, dx, nu):
    c = f[1:-1, 1:-1]
    advection = u[1:-1, 1:-1] * (c - f[1:-1, :-2]) + v[1:-1, 1:-1] * (c - f[:-2, 1:-1])
    diffusion = f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * c
    return c - dt / dx * advection + nu * dt / dx**2 * diffusion


def cavity_flow(u, v, p, dt, nu, steps):
    dx = 2 / (len(u) - 1)
    b = np.zeros(p.shape)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        b[1:-1, 1:-1] = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dx * dt)
        relax_pressure(p, b, dx)
        u[1:-1, 1:-1] = advance_velocity(un, un, vn, dt, dx, nu)
        v[1:-1, 1:-1] = advance_velocity(vn, un, vn, dt, dx, nu)
        u[1:-1, 1:-1] -= dt / (2 * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] -= dt / (2 * dx) * (p[2:, 1:-1] - p[:-2, 1:-1])
        u[-1, :] = 1


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def gray_scott(u, v, feed, kill, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v


def life(board, steps):
    padded = np.zeros((board.shape[0] + 2, board.shape[1] + 2), np.uint8)
    padded[1:-1, 1:-1] = board
    rows, columns = board.shape
    for _ in range(steps):
        neighbours = np.zeros(board.shape, np.uint8)
        for i in range(3):
            for j in range(3):
                neighbours += padded[i : i + rows, j : j + columns]
        alive = padded[1:-1, 1:-1] == 1
        padded[1:-1, 1:-1] = (neighbours == 3) | (alive & (neighbours == 4))
    return padded[1:-1, 1:-1]


def accelerations(position, mass, softening):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    r2 = dx**2 + dy**2 + dz**2 + softening**2
    inverse_r3 = 1 / (r2 * np.sqrt(r2))
    a = np.empty(position.shape)
    a[:, 0] = (dx * inverse_r3) @ mass
    a[:, 1] = (dy * inverse_r3) @ mass
    a[:, 2] = (dz * inverse_r3) @ mass
    return a


def nbody(position, velocity, mass, dt, steps):
    kinetic = np.zeros(steps)
    a = accelerations(position, mass, 0.3)
    for t in range(steps):
        velocity += a * dt / 2
        position += velocity * dt
        a = accelerations(position, mass, 0.3)
        velocity += a * dt / 2
        kinetic[t] = 0.5 * np.sum(mass[:, None] * velocity**2)
    return kinetic


def mandelbrot(xmin, xmax, ymin, ymax, n, iterations):
    c = np.linspace(xmin, xmax, n) + np.linspace(ymin, ymax, n)[:, None] * 1j
    z = np.zeros(c.shape, np.complex128)
    escape = np.zeros(c.shape, np.int64)
    for k in range(iterations):
        inside = np.abs(z) < 2
        escape[inside] = k
        z[inside] = z[inside] ** 2 + c[inside]
    return escape


def kmeans(points, k, iterations):
    centers = points[:k].copy()
    for _ in range(iterations):
        distances = ((points[:, None, :] - centers[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for j in range(k):
            centers[j] = points[labels == j].mean(axis=0)
    return centers, labels


def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    prices = np.empty((2, len(spot)))
    prices[0] = spot * ndtr(d1) - discounted * ndtr(d1 - spread)
    prices[1] = prices[0] - spot + discounted
    return prices


def cholesky(a):
    n = len(a)
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i):
            lower[i, j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = math.sqrt(a[i, i] - lower[i, :i] @ lower[i, :i])
    return lower


def gaussian_elimination(a, b):
    n = len(b)
    for k in range(n - 1):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
        b[k + 1 :] -= factors * b[k]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
    return x


def thomas(below, diagonal, above, rhs):
    n = len(rhs)
    c, d = np.zeros(n), np.zeros(n)
    c[0], d[0] = above[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - below[i] * c[i - 1]
        c[i] = above[i] / pivot
        d[i] = (rhs[i] - below[i] * d[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        d[i] -= c[i] * d[i + 1]
    return d


def conjugate_gradient(a, b, iterations):
    x = np.zeros(len(b))
    r = b - a.dot(x)
    p = r.copy()
    old = r @ r
    for _ in range(iterations):
        ap = a.dot(p)
        alpha = old / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        new = r @ r
        p = r + (new / old) * p
        old = new
    return x


def floyd_warshall(distance):
    for k in range(len(distance)):
        np.minimum(distance, np.add.outer(distance[:, k], distance[k, :]), out=distance)


def van_der_pol(state, t, mu):
    x, v = state[0], state[1]
    return np.array([v, mu * (1 - x**2) * v - x + 0.3 * math.cos(t)])


def runge_kutta(start, mu, dt, steps):
    path = np.empty((steps + 1, 2))
    path[0] = start
    t = 0.0
    for n in range(steps):
        y = path[n]
        k1 = van_der_pol(y, t, mu)
        k2 = van_der_pol(y + dt / 2 * k1, t + dt / 2, mu)
        k3 = van_der_pol(y + dt / 2 * k2, t + dt / 2, mu)
        k4 = van_der_pol(y + dt * k3, t + dt, mu)
        path[n + 1] = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        t += dt
    return path


def logistic_regression(features, labels, rate, epochs):
    weights, bias = np.zeros(features.shape[1]), 0.0
    losses = []
    for _ in range(epochs):
        p = 1 / (1 + np.exp(-(features @ weights + bias)))
        losses.append(-np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p)))
        weights -= rate * (features.T @ (p - labels)) / len(labels)
        bias -= rate * np.mean(p - labels)
    return weights, bias, np.array(losses)


CELLS = 256
GRID = np.arange(CELLS) / CELLS
FIELD = 0.3 * np.sin(2 * np.pi * GRID)


def particle_in_cell(x, v, dt, steps):
    density = np.zeros(CELLS)
    for _ in range(steps):
        cell = (x * CELLS).astype(np.int64)
        weight = x * CELLS - cell
        np.add.at(density, cell % CELLS, 1 - weight)
        np.add.at(density, (cell + 1) % CELLS, weight)
        v += dt * (FIELD[cell % CELLS] * (1 - weight) + FIELD[(cell + 1) % CELLS] * weight)
        x += dt * v
        x[x < 0] += 1
        x[x >= 1] -= 1
    return density / steps


def schroedinger(psi, potential, dt, steps):
    phase = np.exp(-1j * dt * potential)
    for _ in range(steps):
        psi *= phase
        psi[1:-1] += 0.5j * dt * (psi[2:] - 2 * psi[1:-1] + psi[:-2])
        psi /= np.sqrt(np.sum(np.abs(psi) ** 2))
    return np.abs(psi) ** 2


class Program(NamedTuple):
    function: Callable[..., object]
    make: Callable[..., tuple[object, ...]]
    """Takes a generator of random numbers, and then one of the sizes."""
    small: tuple[int, ...]
    large: tuple[int, ...]

    def arguments(self, size: tuple[int, ...]) -> tuple[object, ...]:
        return self.make(np.random.default_rng(0), *size)


def _positive_definite(rng, n):
    a = rng.normal(size=(n, n))
    return a @ a.T + n * np.eye(n)


# fmt: off
PROGRAMS = {program.function.__name__: program for program in [
    Program(jacobi, lambda r, n, t: (r.random((n, n)), t), (12, 30), (1000, 1000)),
    Program(heat_3d, lambda r, n, t: (r.random((n, n, n)), 0.1, t), (6, 21), (100, 100)),
    Program(wave, lambda r, n, t: (r.random(n), 0.5, t), (20, 30), (20_000, 1000)),
    Program(fdtd, lambda r, n, t: (*r.random((3, n, n + 1)), t), (9, 12), (400, 200)),
    Program(cavity_flow, lambda r, n, t: (*np.zeros((3, n, n)), 1e-4, 0.1, t), (9, 6), (101, 100)),
    Program(gray_scott, lambda r, n, t: (r.random((n, n)), r.random((n, n)) / 4, 0.04, 0.06, t), (9, 10), (256, 200)),
    Program(life, lambda r, n, t: (r.integers(0, 2, (n, n), np.uint8), t), (11, 10), (1000, 100)),
    Program(nbody, lambda r, n, t: (*r.normal(size=(2, n, 3)), r.random(n) / n, 0.01, t), (7, 10), (500, 50)),
    Program(mandelbrot, lambda r, n, t: (-2.1, 0.7, -1.2, 1.3, n, t), (15, 14), (500, 100)),
    Program(kmeans, lambda r, n, k, t: (r.normal(size=(n, 4)), k, t), (60, 4, 6), (50_000, 8, 20)),
    Program(black_scholes, lambda r, n: (*r.uniform(20, 60, (2, n)), r.uniform(0.2, 2, n), 0.03, 0.25), (30,), (1_000_000,)),
    Program(cholesky, lambda r, n: (_positive_definite(r, n),), (16,), (100,)),
    Program(gaussian_elimination, lambda r, n: (_positive_definite(r, n), r.random(n)), (14,), (300,)),
    Program(thomas, lambda r, n: (r.random(n), 3 + r.random(n), *r.random((2, n))), (20,), (2000,)),
    Program(conjugate_gradient, lambda r, n, t: (_positive_definite(r, n), r.random(n), t), (30, 12), (500, 30)),
    Program(floyd_warshall, lambda r, n: (r.random((n, n)),), (30,), (400,)),
    Program(runge_kutta, lambda r, t: (r.random(2), 1.5, 0.01, t), (10,), (500,)),
    Program(logistic_regression, lambda r, n, d, t: (r.normal(size=(n, d)), r.random(n).round(), 0.5, t), (30, 4, 12), (20_000, 20, 100)),
    Program(particle_in_cell, lambda r, n, t: (r.random(n), r.normal(size=n), 0.01, t), (40, 8), (100_000, 50)),
    Program(schroedinger, lambda r, n, t: (r.random(n) + 0j, r.random(n), 0.01, t), (20, 10), (20_000, 200)),
]}
# fmt: on
