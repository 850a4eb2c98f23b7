// Renders a BoardView: a grid or a text board, the moves that are not cells, and an overlay.

import { $, html, formatPercent, formatCompact, formatSigned, svg } from "./dom.js";

const LETTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZ";
const FORMATTERS = { policy: formatPercent, visits: formatCompact, values: formatSigned };

// `play` is given when the user may move. `last` is the cell of the last move.
export function drawBoard(view, { last, overlay, analysis, play }) {
  const byMove = (FORMATTERS[overlay] && analysis?.[overlay]) || {};
  const maxByMove = Math.max(1e-9, ...Object.values(byMove));
  const getAnnotation = (move) =>
    move in byMove && {
      text: FORMATTERS[overlay](byMove[move]),
      weight: overlay === "values" ? (1 + byMove[move]) / 2 : byMove[move] / maxByMove,
      isNegligible: overlay !== "values" && byMove[move] < 0.02 * maxByMove,
    };
  const layer = !FORMATTERS[overlay] && analysis?.[overlay] && { overlay, rows: analysis[overlay] };
  $("board").replaceChildren(
    view.stones ? createGrid(view, last, getAnnotation, layer, play) : html("pre", {}, view.text),
  );
  const offBoardMoves = Object.keys(view.moves).filter((move) => view.moves[move] === null);
  $("moves").replaceChildren(
    ...offBoardMoves.map((move) => {
      const action = { "data-move": move, onclick: () => play(move) };
      const small = getAnnotation(move) && html("small", {}, getAnnotation(move).text);
      return html("button", { ...action, disabled: play ? undefined : "" }, move, small);
    }),
  );
}

function createGrid({ stones, style, moves, player }, last, getAnnotation, layer, play) {
  const [rows, columns] = [stones.length, stones[0].length];
  const getCentre = (cell) => ({ cx: (cell % columns) + 0.5, cy: rows - Math.floor(cell / columns) - 0.5 });
  const getSquare = ({ cx, cy }, side) => ({ x: cx - side / 2, y: cy - side / 2, width: side, height: side });
  const radius = style === "points" ? 0.47 : 0.4;
  const font = Math.max(rows, columns) / 36;
  const createLabel = (x, y, text) => svg("text", { x, y, class: "label", "font-size": font }, text);

  const files = stones[0].map((_, column) => [
    style === "points" && svg("path", { d: `M${column + 0.5} 0.5V${rows - 0.5}` }),
    createLabel(column + 0.5, rows + 0.15 + font, style === "columns" ? column + 1 : LETTERS[column]),
  ]);
  const ranks = stones.map((_, row) => [
    style === "points" && svg("path", { d: `M0.5 ${row + 0.5}H${columns - 0.5}` }),
    style !== "columns" && createLabel(-0.15 - font, row + 0.5, rows - row),
  ]);
  const pieces = stones
    .flat()
    .map((stone, cell) => svg("circle", { ...getCentre(cell), r: radius, class: `stone${stone}` }));
  const values = layer ? layer.rows.flat() : [];
  const maxByCell = Math.max(1e-9, ...values);
  const shading = values.map((value, cell) => {
    const [side, paint] =
      layer.overlay === "ownership"
        ? [0.5 * Math.abs(value), { class: `shade owner${value > 0 ? 1 : 2}` }]
        : [1, { class: "shade heat", opacity: 0.75 * (value / maxByCell) ** 2 }];
    return svg("rect", { ...getSquare(getCentre(cell), side), ...paint });
  });
  const targets = Object.entries(moves).map(([move, cell]) => {
    if (cell === null) return null;
    const [centre, { text, weight, isNegligible }] = [getCentre(cell), getAnnotation(move)];
    const area = { ...getSquare(centre, 1), ...(style === "columns" && { y: 0, height: rows }) };
    const onkeydown = (event) => ["Enter", " "].includes(event.key) && play(move);
    const action = { "data-move": move, "aria-label": move, role: "button", tabindex: 0 };
    return svg(
      "g",
      play ? { ...action, onclick: () => play(move), onkeydown: (e) => void onkeydown(e) } : {},
      svg("rect", { ...area, class: "target" }),
      svg("circle", { ...centre, r: radius, class: `preview stone${1 + player}` }),
      text && !isNegligible && [
        svg("circle", { ...centre, r: radius, class: "annotation", opacity: 0.3 + 0.7 * weight }),
        svg("text", { x: centre.cx, y: centre.cy, class: "annotation-text" }, text),
      ],
    );
  });
  const margin = 0.15 + 2 * font;
  const left = style === "columns" ? 0.15 : margin;
  return svg(
    "svg",
    { class: style, viewBox: `${-left} -0.15 ${columns + left + 0.15} ${rows + margin + 0.15}` },
    svg("rect", { class: "surface", x: -0.12, y: -0.12, width: columns + 0.24, height: rows + 0.24, rx: font }),
    files,
    ranks,
    pieces,
    shading,
    Number.isInteger(last) && svg("circle", { ...getCentre(last), r: 0.11, class: "last" }),
    targets,
  );
}
