// A chart of series over a run's time.

import { html, formatCompact, svg } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [42, 12, 8, 22];

function computeTicks(low, high, count) {
  const rawStep = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rawStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rawStep);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// A series has a `name` and `points` of [seconds, value, margin], and may be `dotted`.
// `levels` are named values, drawn as horizontal rules.
export function drawChart(container, series, { levels = {}, format = formatCompact, yMin } = {}) {
  const points = series.flatMap((each) => each.points);
  if (!points.length) return container.replaceChildren(html("p", { class: "empty" }, "No data yet"));

  const values = points.flatMap(([, y, margin = 0]) => [y - margin, y + margin]);
  values.push(...Object.values(levels));
  const pad = 0.06 * (Math.max(...values) - Math.min(...values) || 1);
  const [low, high] = [yMin ?? Math.min(...values) - pad, Math.max(...values) + pad];
  const end = Math.max(1, ...points.map(([seconds]) => seconds));
  const [unit, seconds] = end > 7200 ? ["h", 3600] : end > 150 ? ["min", 60] : ["s", 1];
  const [width, height] = [container.clientWidth, container.clientHeight - 22];
  const scaleX = (time) => LEFT + ((width - LEFT - RIGHT) * time) / end;
  const scaleY = (value) => TOP + ((height - TOP - BOTTOM) * (high - value)) / (high - low);
  const createRule = (value, kind) =>
    svg("line", { class: kind, x1: LEFT, x2: width - RIGHT, y1: scaleY(value), y2: scaleY(value) });
  const formatPoints = (vertices, sign) => vertices.map(([t, v, margin = 0]) => `${scaleX(t)},${scaleY(v + sign * margin)}`);

  const axes = [
    computeTicks(low, high, height / 30).map((value) => [
      createRule(value, "grid"),
      svg("text", { x: LEFT - 7, y: scaleY(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    computeTicks(0, end / seconds, width / 80).map((time) => {
      const position = { x: Math.min(scaleX(time * seconds), width - 20), y: height - 4 };
      return svg("text", { ...position, "text-anchor": "middle" }, `${formatCompact(time)} ${unit}`);
    }),
    Object.entries(levels).map(([name, value]) => [
      createRule(value, "level"),
      svg("text", { x: width - RIGHT, y: scaleY(value) - 4, "text-anchor": "end" }, name),
    ]),
  ];
  const marks = series.map(({ points, dotted }, index) =>
    svg(
      "g",
      { class: `series colour${index}` },
      points[0]?.[2] !== undefined &&
        svg("polygon", { points: [...formatPoints(points, 1), ...formatPoints(points, -1).reverse()] }),
      !dotted && svg("polyline", { points: formatPoints(points, 0) }),
      (dotted || points.length < 30) &&
        points.map(([time, value]) =>
          svg("circle", { cx: scaleX(time), cy: scaleY(value), r: 2.5 }, svg("title", {}, format(value))),
        ),
    ),
  );
  const legend = series.map(({ name }, index) => html("span", { class: `colour${index}` }, name));
  container.replaceChildren(
    svg("svg", { width, height, role: "img" }, axes, marks),
    html("div", { class: "legend" }, legend),
  );
}
