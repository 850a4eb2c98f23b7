// The dashboard: the run's totals, utilization and charts.

import { drawChart } from "./chart.js";
import { $, html, formatPercent, formatCompact } from "./dom.js";

const ROLES = ["selfplay", "inference", "buffer", "learner", "evaluator"];

function formatDuration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function drawDashboard(run) {
  const { latest } = run;
  document.title = `${run.name} · agogo`;
  $("name").textContent = run.name;
  $("state").textContent = run.is_live ? "training" : "not running";
  $("state").classList.toggle("positive", run.is_live);
  $("assessment").textContent = run.assessment;
  $("assessment").classList.toggle("positive", run.assessment === "improving");
  $("reason").textContent = `${run.reason[0].toUpperCase()}${run.reason.slice(1)}.`;
  $("warnings").replaceChildren(...run.warnings.map((text) => html("p", { class: "alert" }, text)));
  $("notices").replaceChildren(...run.notices.map((text) => html("p", {}, text)));
  $("notices-card").hidden = !run.notices.length;

  const totals = {
    time: formatDuration(latest.seconds ?? 0),
    games: formatCompact(latest.games ?? 0),
    steps: formatCompact(latest.steps ?? 0),
    promoted: `${latest.promotions ?? 0} of ${latest.candidates ?? 0}`,
  };
  $("totals").replaceChildren(
    ...Object.entries(totals).map(([name, text]) =>
      html("div", { class: "card" }, html("dt", {}, name), html("dd", {}, text)),
    ),
  );
  $("utilization").replaceChildren(
    ...ROLES.map((role) => {
      const [fraction, isBottleneck] = [run.utilization[`${role}_busy`] ?? 0, role === run.utilization.bottleneck];
      const parts = [html("span", {}, role), html("progress", { value: fraction })];
      const text = isBottleneck ? "bottleneck" : formatPercent(fraction);
      return html("div", { class: isBottleneck ? "bottleneck" : "" }, parts, html("span", {}, text));
    }),
  );
  drawCharts(run);
}

function drawCharts({ models, anchors, progress, gates }) {
  const getMetricSeries = (suffix) => {
    const keys = new Set(progress.flatMap(Object.keys).filter((key) => key.endsWith(suffix)));
    return [...keys].map((key) => ({
      name: key.replace(suffix, ""),
      points: progress.filter((each) => key in each).map((each) => [each.seconds, each[key]]),
    }));
  };
  const getGateSeries = (name, promoted) => ({
    name,
    dotted: true,
    points: gates.filter((gate) => gate.promoted === promoted).map((g) => [g.seconds, g.score]),
  });
  const points = models.map(({ seconds, elo, margin }) => [seconds, elo, margin]);
  const options = { levels: anchors, format: (elo) => String(Math.round(elo)) };
  drawChart($("rating"), [{ name: "Elo, with its 95% interval", points }], options);
  drawChart($("losses"), getMetricSeries("_loss"), { yMin: 0 });
  drawChart($("speed"), getMetricSeries("_per_second"), { yMin: 0 });
  drawChart($("gates"), [getGateSeries("promoted", true), getGateSeries("rejected", false)], {
    levels: { "": 0.5 },
    format: formatPercent,
  });
}
