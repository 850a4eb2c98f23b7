// The board panel: a game against a model, or a stored game to step through.

import { drawBoard } from "./board.js";
import { $, requestJson, html, formatSigned } from "./dom.js";

const SEATS = ["first", "second"];
const game = { moves: [], views: [] }; // a view before each move, and one after the last
let [stored, isReplaying, modelNumbers, latestActionId] = [null, false, [], 0];

const getSeat = () => Number($("seat").value);
const findLastUserPly = () => game.views.slice(0, -1).findLastIndex((view) => view.player === getSeat());
const formatMargin = ({ margin }) =>
  margin === null ? "" : ` by ${margin} ${margin === 1 ? "point" : "points"}`;

// One search at a time, and none for an action that was superseded while it waited.
let pendingSearch = Promise.resolve();
async function requestAnalysis(moves, ifCurrent, komi) {
  await ifCurrent(pendingSearch);
  const [model, simulations] = [$("model").value || modelNumbers.at(-1), $("strength").value].map(Number);
  const response = requestJson("analysis", { moves, model, simulations, komi });
  pendingSearch = response.catch(() => {});
  return ifCurrent(response);
}

// Each action supersedes earlier ones, whose late responses are dropped.
async function runAction(action) {
  const id = ++latestActionId;
  const ifCurrent = (promise) => promise.then((value) => (id === latestActionId ? value : new Promise(() => {})));
  try {
    await action(ifCurrent);
  } catch (error) {
    if (id === latestActionId) $("status").textContent = `Error: ${error.message}`;
  }
}

async function drawPosition(ifCurrent, { game: title, moves, views, komi }, ply, status, play) {
  const [view, overlay] = [views[ply], $("overlay").value];
  const options = { last: views[ply - 1]?.moves[moves[ply - 1]], overlay, play };
  drawBoard(view, options);
  $("game").textContent = title;
  $("status").textContent = status;
  $("hint").textContent = "";
  if (!overlay || view.result !== null || !(play || isReplaying)) return;
  const analysis = await requestAnalysis(moves.slice(0, ply), ifCurrent, komi);
  drawBoard(view, { ...options, analysis });
  const canShow = analysis[overlay] && (view.stones || !Array.isArray(analysis[overlay]));
  const value = `${formatSigned(analysis.value)}${analysis.proven ? " (proven)" : ""}`;
  $("hint").textContent = canShow
    ? `Best move ${analysis.best}, value ${value} for the ${SEATS[view.player]} player`
    : "This game has no such overlay.";
}

async function loadPosition(ifCurrent, request) {
  const view = await ifCurrent(requestJson("position", request));
  game.moves = [...request.moves, ...(request.move ? [request.move] : [])];
  game.views = [...game.views.slice(0, game.moves.length), view];
  game.game = view.game;
}

// Every move since the user's last. There may be several, as in Kalah.
function describeModelTurn() {
  const moves = game.moves.slice(1 + findLastUserPly());
  return moves.length ? `The model played ${moves.join(", ")}. ` : "";
}

async function continueGame(ifCurrent) {
  if (!game.views.length) await loadPosition(ifCurrent, { moves: [] });
  while (game.views.at(-1).player === 1 - getSeat()) {
    await drawPosition(ifCurrent, game, game.moves.length, "Thinking…");
    const { best } = await requestAnalysis(game.moves, ifCurrent);
    await loadPosition(ifCurrent, { moves: [...game.moves, best] });
  }
  const [view, ply] = [game.views.at(-1), game.moves.length];
  if (view.result !== null) {
    const userResult = view.result * (1 - 2 * getSeat());
    const outcome = userResult > 0 ? "You win" : userResult < 0 ? "The model wins" : "A draw";
    return drawPosition(ifCurrent, game, ply, `${describeModelTurn()}${outcome}${formatMargin(view)}.`);
  }
  return drawPosition(ifCurrent, game, ply, `${describeModelTurn()}Your move.`, (move) =>
    runAction(async (ifCurrent) => {
      await loadPosition(ifCurrent, { moves: game.moves, move, seat: getSeat() });
      await continueGame(ifCurrent);
    }),
  );
}

async function replayGame(ifCurrent, number) {
  if (!stored || number !== undefined) {
    stored = await ifCurrent(requestJson("game", { number }));
    Object.assign($("number"), { min: stored.first, max: stored.last, value: stored.number });
    Object.assign($("ply"), { max: stored.moves.length, value: stored.moves.length });
  }
  const [{ moves, result, model }, ply] = [stored, Number($("ply").value)];
  const outcome = result ? `the ${SEATS[Number(result < 0)]} player wins` : "a draw";
  const margin = formatMargin(stored.views.at(-1));
  const move = ply ? `Move ${ply} of ${moves.length}: ${moves[ply - 1]}` : "The start";
  await drawPosition(ifCurrent, stored, ply, `${move} · model ${model}, ${outcome}${margin}`);
}

const refresh = () => runAction((ifCurrent) => (isReplaying ? replayGame(ifCurrent) : continueGame(ifCurrent)));

function rewindGame(ply) {
  Object.assign(game, { moves: game.moves.slice(0, ply), views: game.views.slice(0, ply + 1) });
  refresh();
}

function selectTab(replaying) {
  isReplaying = replaying;
  $("play-tab").ariaPressed = $("replay-controls").hidden = !replaying;
  $("replay-tab").ariaPressed = $("play-controls").hidden = replaying;
  refresh();
}

export function setModelOptions(numbers) {
  if (String(numbers) === String(modelNumbers)) return;
  const [selected, wasEmpty] = [$("model").value, !modelNumbers.length];
  modelNumbers = numbers;
  $("model").replaceChildren(
    html("option", { value: "" }, `best (${modelNumbers.at(-1)})`),
    ...modelNumbers.toReversed().map((number) => html("option", { value: number }, number || "untrained")),
  );
  $("model").value = selected && modelNumbers.includes(Number(selected)) ? selected : "";
  if (wasEmpty) refresh();
}

const stepPly = (count) => ($("ply").stepUp(count), refresh());
const openGame = (number) => runAction((ifCurrent) => replayGame(ifCurrent, number));

$("play-tab").onclick = () => selectTab(false);
$("replay-tab").onclick = () => selectTab(true);
$("model").onchange = $("strength").onchange = $("overlay").onchange = $("ply").oninput = refresh;
$("restart").onclick = $("seat").onchange = () => rewindGame(0);
$("undo").onclick = () => findLastUserPly() >= 0 && rewindGame(findLastUserPly());
$("back").onclick = () => stepPly(-1);
$("forward").onclick = () => stepPly(1);
$("number").onchange = () => openGame(Number($("number").value));
$("older").onclick = () => openGame(Number($("number").value) - 1);
$("newest").onclick = () => openGame(null);
