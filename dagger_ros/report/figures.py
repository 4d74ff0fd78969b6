"""The report's figures, as data URIs."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from dagger_ros.learning.risks import Regret
from dagger_ros.report.analysis import EpisodeVideo, RunAnalysis
from dagger_ros.report.html import COLOURS, Chart, encode_data_uri, encode_figure, style_axes
from dagger_ros.report.operator_effort import Period

_MAX_VIDEO_SIZE = 400  # pixels
_FRAME_DURATION_MS = 120
_FINAL_PAUSE_MS = 1000


def plot_learning_curve(analyses: Sequence[RunAnalysis]) -> Chart:
    """Plot trial success, or return where success is not reported, against labels."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    has_success_rates = any(
        results.successes for analysis in analyses for results in analysis.learning_curve.values()
    )
    for analysis, colour in zip(analyses, COLOURS, strict=False):
        points = {}
        for version, results in sorted(analysis.learning_curve.items()):
            success_rate = results.success_rate or 0.0
            label_count = analysis.models[version].labels
            points[label_count] = success_rate if has_success_rates else results.mean_return
        axes.plot(list(points), list(points.values()), "o-", color=colour, label=analysis.name)
        if analysis.selected_model in analysis.learning_curve:
            results = analysis.learning_curve[analysis.selected_model]
            label_count = analysis.models[analysis.selected_model].labels
            score = (results.success_rate or 0.0) if has_success_rates else results.mean_return
            axes.plot(label_count, score, "o", color=colour, markersize=14, fillstyle="none")
    axes.set(xlabel="Expert labels", ylabel="Success" if has_success_rates else "Mean return")
    axes.set_xlim(left=0)
    if has_success_rates:
        axes.set_ylim(-0.05, 1.07)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    style_axes(axes)
    return encode_figure(figure)


def plot_operator_effort(periods: Sequence[Period]) -> Chart:
    """Plot the takeover rate and the unaided success of each period."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    takeover_axes, success_axes = figure.subplots(1, 2)
    takeover_axes.plot(
        [period.end_minutes for period in periods],
        [period.takeovers_per_minute for period in periods],
        "o-",
        color=COLOURS[1],
        clip_on=False,
    )
    takeover_axes.set_ylim(0, 1.1 * max(1, *(period.takeovers_per_minute for period in periods)))
    takeover_axes.set_title("Takeovers a minute")
    rates = {period.end_minutes: period.unaided for period in periods if period.unaided}
    success_axes.plot(list(rates), [rate.rate for rate in rates.values()], "o-", color=COLOURS[0])
    lows, highs = [rate.low for rate in rates.values()], [rate.high for rate in rates.values()]
    success_axes.vlines(list(rates), lows, highs, color=COLOURS[0], alpha=0.3, linewidth=4)
    success_axes.set(title="Unaided success", ylim=(-0.05, 1.05))
    success_axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (takeover_axes, success_axes):
        axes.set(xlabel="Minutes of episodes", xlim=(0, 1.05 * periods[-1].end_minutes))
        style_axes(axes)
    return encode_figure(figure)


def plot_risks(regret: Regret) -> Chart:
    """Plot each round's risk and training loss, and the running average regret."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    risk_axes, regret_axes = figure.subplots(1, 2)
    risk_axes.plot(regret.rounds, regret.risks, "o-", color=COLOURS[0], label="Risk")
    risk_axes.plot(
        regret.rounds, regret.losses, "o-", color=COLOURS[1], label="Loss after training"
    )
    risk_axes.plot(regret.rounds, regret.hindsight, "k:", label="Best in hindsight")
    total_regret = np.subtract(regret.risks, regret.hindsight).cumsum()
    average_regret = total_regret / np.arange(1, len(total_regret) + 1)
    regret_axes.plot(
        regret.rounds, average_regret, "o-", color=COLOURS[0], label="Average regret so far"
    )
    for axes in (risk_axes, regret_axes):
        axes.set_xlabel("Round")
        axes.margins(y=0.15)
        axes.set_ylim(bottom=min(0, average_regret.min()))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        style_axes(axes)
    return encode_figure(figure)


def plot_visited_states(analyses: Sequence[RunAnalysis]) -> Chart:
    """Plot each run's observations on the first two principal components of all the runs."""
    pooled = np.concatenate([analysis.states for analysis in analyses]).astype(float)
    mean, std = pooled.mean(axis=0), pooled.std(axis=0) + 1e-9
    directions = np.zeros((2, pooled.shape[1]))
    components = np.linalg.svd((pooled - mean) / std, full_matrices=False).Vh[:2]
    directions[: len(components)] = components
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, len(analyses), sharex=True, sharey=True, squeeze=False)[0]
    for axes, analysis, colour in zip(panels, analyses, COLOURS, strict=False):
        x, y = directions @ ((analysis.states - mean) / std).T
        axes.scatter(x, y, s=5, color=colour, alpha=0.35, linewidths=0)
        axes.set(title=analysis.name, xlabel="First principal component")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Second principal component")
    return encode_figure(figure)


def encode_animation(video: EpisodeVideo, frame_count: int) -> str:
    """Return a looping GIF that holds its last frame to a total of `frame_count` frames."""
    images = [Image.fromarray(frame) for frame in video.frames]
    for image in images:
        image.thumbnail((_MAX_VIDEO_SIZE, _MAX_VIDEO_SIZE))
    durations = [_FRAME_DURATION_MS] * len(images)
    durations[-1] += _FRAME_DURATION_MS * (frame_count - len(images)) + _FINAL_PAUSE_MS
    file = io.BytesIO()
    images[0].save(file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return encode_data_uri("gif", file)
